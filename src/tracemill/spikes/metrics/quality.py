"""Each unit's measures, and from them its verdict: good, multi or noise."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from scipy.special import pdtrc

from tracemill.core.arrays import Floats, Floats32, Indices, Mask
from tracemill.core.variables import quantity, text
from tracemill.spikes.metrics import correlograms, isolation
from tracemill.spikes.units import Units
from tracemill.spikes.waveforms import UnitWaveforms, peak_sizes

Measures = dict[str, Floats]

NOISE_SPIKES = 10
"""Fewer spikes than this are a chance meeting of overlaps or artefacts."""
NOISE_SHARE = 0.5
DUPLICATE_SHARE = 0.5
"""Past either of these two, most of a unit's spikes are not a cell's own."""
FRAGMENT_DISTANCE, HOST_RATIO = 2.0, 5
"""A unit within this d′ of one with this many times its spikes is only that one's fringe."""

GOOD_SPIKES = 25
GOOD_SNR = 4.0
GOOD_NOISE_SHARE = 0.01
"""Far under `NOISE_SHARE`, because the estimate is good only to a factor of a few."""
GOOD_ISOLATION = 4.0
"""At this d′, 2% of two equal clusters lie on the wrong side."""
GOOD_VIOLATIONS = 0.01
GOOD_CONTAMINATION = 0.1
GOOD_CUTOFF = 0.1
CLEAR_SNR = 10.0
"""So far above any threshold, lopsided amplitudes come from drift or bursts, and lose no spike."""
GOOD_PRESENCE = 0.5
"""Lenient, since a cell may answer only to a part of the experiment."""
SIGNIFICANCE = 0.05
"""In a short recording one stray pair implies a large contamination, so it must be significant."""

MEANINGS = {
    "rate": ("Hz", "Mean firing rate"),
    "isi_violations": ("1", "Share of intervals under the refractory period"),
    "contamination": ("1", "Share of spikes from other cells, by refractory violations"),
    "presence_ratio": ("1", "Share of the valid time's parts in which the unit fired"),
    "duplicate_share": ("1", "Share of spikes locked within 2 ms to a larger neighbour's"),
    "snr": ("1", "Template's extreme in noise standard deviations"),
    "amplitude_cutoff": ("1", "Share of spikes too small to be found"),
    "isolation": ("1", "d′ from the nearest other unit or from the background"),
    "noise_share": ("1", "Share of spikes that Gaussian noise alone would give"),
}


def timing_measures(units: Units, refractory_s: float) -> Measures:
    """What the times show. `contamination_p` is the chance of as many violations in a good unit."""
    if units.clock is None:
        return {}
    duration_s, recorded_s = units.duration_s, units.clock.recorded_s
    pairs = [
        correlograms.refractory_pairs(train, valid_s, refractory_s)
        for train, valid_s in zip(units.trains, duration_s, strict=True)
    ]
    seen, chance = np.array(pairs, np.float64).reshape(-1, 2).T
    allowed = chance * (1 - (1 - GOOD_CONTAMINATION) ** 2)
    shares = [correlograms.short_interval_share(train, refractory_s) for train in units.trains]
    presence = [
        correlograms.presence_ratio(units.valid_s(unit, recorded_s[own]), duration_s[unit])
        for unit, own in enumerate(units.members)
    ]
    return {
        "rate": units.counts / duration_s,
        "isi_violations": np.array(shares),
        "contamination": correlograms.contamination(seen, chance),
        "contamination_p": np.where(seen > 0, pdtrc(np.maximum(seen - 1, 0), allowed), 1.0),
        "presence_ratio": np.array(presence),
    }


def waveform_measures(
    units: Units, shapes: UnitWaveforms, neighbours: list[Indices], rate_hz: float, moving: bool
) -> Measures:
    """What the waveforms show. A measure that a unit has too few spikes for is NaN.

    `host_distance` is the least d′ from a much busier neighbour. One fixed template understates
    units that are `moving`, so they get no `noise_share`.
    """
    sizes = peak_sizes(shapes.template)
    peak, noise = sizes.max(axis=1), shapes.noise[sizes.argmax(axis=1)]
    cutoffs = [isolation.amplitude_cutoff(shapes.amplitude[own]) for own in units.members]
    measures = {
        "snr": np.divide(peak, noise, out=np.full(len(peak), np.nan), where=noise > 0),
        "amplitude_cutoff": np.array(cutoffs),
    }
    score, chance_hz = isolation.against_noise(shapes, units.index, rate_hz)
    if units.clock is not None:
        # Half of a unit's spikes exceed its median one.
        share = 2 * chance_hz * units.duration_s / units.counts
        measures["noise_share"] = np.minimum(share, np.nan if moving else 1)
        measures["duplicate_share"] = _duplicate_shares(units, neighbours, peak)
    distances = isolation.neighbour_distances(shapes, units.index, neighbours)
    measures["host_distance"] = np.array(
        [
            np.fmin.reduce(apart[units.counts[near] >= HOST_RATIO * count], initial=np.nan)
            for apart, near, count in zip(distances, neighbours, units.counts, strict=True)
        ]
    )
    # A unit is no worse for lying close to a shadow of itself, or to a handful of strays.
    real = ~np.any(list(_noise_tests(units, measures).values()), axis=0)
    measures["isolation"] = np.array(
        [
            np.fmin.reduce(apart[real[near]], initial=from_noise)
            for apart, near, from_noise in zip(distances, neighbours, score, strict=True)
        ]
    )
    return measures


def quality_variables(
    units: Units, measures: Measures, verdicts: Mapping[int, str], *, given: bool
) -> dict[str, xr.Variable]:
    """The measures and the verdict. Given `verdicts` stand, and no other given unit is noise."""
    noise = _first_reasons(_noise_tests(units, measures))
    multi = _first_reasons(_multi_tests(units, measures))
    quality, reasons = [], []
    for unit, fatal, flaw in zip(units.ids.tolist(), noise, multi, strict=True):
        verdict = "noise" if fatal and not given else "multi" if fatal or flaw else "good"
        quality.append(verdicts.get(unit, verdict))
        reasons.append("as given" if unit in verdicts else fatal or flaw)
    return {
        "quality": text("unit", quality, "good, multi or noise"),
        "quality_reason": text("unit", reasons, "Why the unit is not good"),
        **{
            name: quantity("unit", measures[name], *meaning)
            for name, meaning in MEANINGS.items()
            if name in measures
        },
    }


def _duplicate_shares(units: Units, neighbours: list[Indices], peak: Floats32) -> Floats:
    weight = units.counts * peak.astype(np.float64) ** 2
    rank = np.argsort(np.argsort(weight, kind="stable"))
    larger = (
        [units.trains[other] for other in near[rank[near] > own]]
        for near, own in zip(neighbours, rank, strict=True)
    )
    return np.array(list(map(correlograms.shadow_share, units.trains, larger)))


def _known(units: Units, measures: Measures) -> Measures:
    """Every measure, as NaN where it is unknown, which then fails no test."""
    unknown = np.full(len(units.ids), np.nan)
    return dict.fromkeys([*MEANINGS, "contamination_p", "host_distance"], unknown) | measures


def _noise_tests(units: Units, measures: Measures) -> dict[str, Mask]:
    known = _known(units, measures)
    return {
        "too few spikes": units.counts < NOISE_SPIKES,
        "noise alone gives as many spikes": known["noise_share"] > NOISE_SHARE,
        "repeats another unit's spikes": known["duplicate_share"] > DUPLICATE_SHARE,
        "a fragment of a larger unit": known["host_distance"] < FRAGMENT_DISTANCE,
    }


def _multi_tests(units: Units, measures: Measures) -> dict[str, Mask]:
    known = _known(units, measures)
    return {
        "few spikes": units.counts < GOOD_SPIKES,
        "small against the noise": (known["snr"] < GOOD_SNR)
        | (known["noise_share"] > GOOD_NOISE_SHARE),
        "violates the refractory period": (known["isi_violations"] >= GOOD_VIOLATIONS)
        | (known["contamination_p"] < SIGNIFICANCE),
        "poorly isolated": known["isolation"] < GOOD_ISOLATION,
        "cut off by the threshold": (known["amplitude_cutoff"] > GOOD_CUTOFF)
        & (known["snr"] < CLEAR_SNR),
        "silent for most of the recording": known["presence_ratio"] < GOOD_PRESENCE,
    }


def _first_reasons(tests: dict[str, Mask]) -> list[str]:
    """For each unit, the first test that it fails, or ""."""
    return np.select(list(tests.values()), list(tests), "").tolist()
