"""How each unit's spikes relate to a field signal: its triggered average, and their coherence."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tracemill.core.arrays import Floats, Indices
from tracemill.core.recording import Recording, Samples
from tracemill.core.variables import metric, quantity, text
from tracemill.dsp.periodogram import hann, tapered_fft
from tracemill.errors import NotApplicable
from tracemill.numerics.chunks import CHUNK_VALUES, Chunk, iter_chunks, parallel_map
from tracemill.numerics.subsample import subsample_spans, usual_length
from tracemill.responses.receptive_fields.lagged_stimulus import ONSET_SLACK
from tracemill.responses.unit_picks import UnitTrains
from tracemill.settings.steps.encoding import EncodingSettings
from tracemill.spectral.psd.coherence import coherence_threshold

MOST_VALUES, MOST_SAMPLES, FEWEST_SAMPLED_WINDOWS = 100_000_000, 10_000_000, 200
"""Bounds on units x samples and on samples, and the windows that are analysed all the same."""

FEWEST_SAMPLES, MOST_WINDOW_SAMPLES = 16, 1 << 14
"""The range of a window's length. The upper end keeps spectra of sound-rate signals small."""

WINDOWS_A_PIECE = (4, 256)

OVERLAP_CORRELATION = 1 / 36
"""The squared correlation of half-overlapping Hann windows, which lowers their effective number."""

LEAK_HZ = 100.0
"""In a recording of spikes, a unit's own waveform makes it coherent with the field above this."""


@dataclass(frozen=True, eq=False)
class _Sums:
    """By unit: `spectra` (cross, field and spike power), their `windows`, and the triggered sum."""

    spectra: NDArray[np.complex128]
    windows: Floats
    triggered: Floats
    spikes: Floats

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


def field_variables(
    units: UnitTrains, field: Recording | None, settings: EncodingSettings, threads: int
) -> xr.Dataset:
    """Welch's coherence between each unit's spike counts and one channel, from Hann windows."""
    if field is None:
        raise NotApplicable("The session has no field signal.")
    wanted = min(round(settings.field_window_s * field.rate_hz), MOST_WINDOW_SAMPLES)
    spans = field.settled_spans(wanted)
    length = min(wanted, usual_length(spans))
    if length < FEWEST_SAMPLES:
        raise NotApplicable(f"A window of the field has fewer than {FEWEST_SAMPLES} samples.")
    chosen = _channels(units, field, settings.field_channel)
    read, channel_of = np.unique(chosen, return_inverse=True)
    hop, reach = length // 2, length // 4
    piece = hop * int(np.clip(CHUNK_VALUES // (len(read) * hop), *WINDOWS_A_PIECE))
    most = max(min(MOST_VALUES // len(chosen), MOST_SAMPLES), FEWEST_SAMPLED_WINDOWS * hop)
    chunks = iter_chunks(
        field.select(read), piece, length - hop, subsample_spans(spans, piece, most)
    )

    def measure(chunk: Chunk) -> _Sums:
        return _chunk_sums(field, chunk, units, channel_of, length)

    parts = parallel_map(measure, chunks, threads)
    sums = sum(parts, next(parts))
    if not sums.spikes.any():
        raise NotApplicable("No spike falls within the field signal.")
    with np.errstate(invalid="ignore"):
        average = (sums.triggered / sums.spikes[:, None]).astype(np.float32)
    lag_s = np.arange(-reach, reach + 1) / field.rate_hz
    result = xr.Dataset(
        {
            "field_channel": text("unit", np.array(field.names)[chosen], "channel of the field"),
            "spike_triggered_field": quantity(("unit", "field_lag"), average, field.unit, "field"),
            "field_spikes": quantity("unit", sums.spikes.astype(int), "1", "spikes averaged"),
        },
        {"field_lag": quantity("field_lag", lag_s, "s", "time from the spike")},
        {"field_window_s": length / field.rate_hz},
    )
    frequency = np.arange(hop + 1, dtype=float) * field.rate_hz / length
    highest_hz = max(LEAK_HZ, frequency[1]) if field.kind == "spikes" else frequency[-1]
    coherence = _coherence(sums, frequency, highest_hz)
    return result.merge(coherence, combine_attrs="no_conflicts")


def _channels(units: UnitTrains, field: Recording, name: str | None) -> Indices:
    """Each unit's channel of the field."""
    if name is not None:
        return np.repeat(field.indices_of([name], "encoding.field_channel"), len(units.ids))
    primary, names = field.primary, field.names
    good = {names[index]: index for index in primary}
    return np.array([good.get(own, primary[0]) for own in units.channels])


def _chunk_sums(
    field: Recording, chunk: Chunk, units: UnitTrains, channel_of: Indices, length: int
) -> _Sums:
    """Over the windows that start, and the spikes that fall, in the chunk's core."""
    traces = np.ascontiguousarray(chunk.values().T)
    traces[np.isinf(traces)] = np.nan
    n_units, n_samples, reach = len(channel_of), traces.shape[1], length // 4
    sums = _Sums(
        np.zeros((3, n_units, length // 2 + 1), complex),
        np.zeros(n_units),
        np.zeros((n_units, 2 * reach + 1)),
        np.zeros(n_units),
    )
    start_s = float(field.time_s(chunk.span.segment, chunk.span.start - chunk.lead))
    bounds = start_s + np.array([-1, n_samples]) / field.rate_hz
    for channel, trace in enumerate(traces):
        spectra = _window_spectra(trace, chunk, length)
        clean = np.isfinite(spectra[:, 0])
        spectra = spectra[clean]
        power = np.sum(spectra.real**2 + spectra.imag**2, axis=0)
        for unit in np.flatnonzero(channel_of == channel):
            times = units.trains[unit][slice(*np.searchsorted(units.trains[unit], bounds))]
            samples = np.floor((times - start_s) * field.rate_hz + 0.5 - ONSET_SLACK).astype(int)
            samples = samples[(samples >= 0) & (samples < n_samples)]
            counts = np.bincount(samples, minlength=n_samples).astype(np.float32)
            own = _window_spectra(counts, chunk, length)[clean]
            sums.spectra[:, unit] = (
                np.sum(spectra * own.conj(), axis=0),
                power,
                np.sum(own.real**2 + own.imag**2, axis=0),
            )
            sums.windows[unit] = len(own)
            first, last = max(chunk.core.start, reach), min(chunk.core.stop, n_samples - reach)
            samples = samples[(samples >= first) & (samples < last)]
            sums.triggered[unit], sums.spikes[unit] = _triggered_sum(trace, samples, reach)
    return sums


def _window_spectra(trace: Samples, chunk: Chunk, length: int) -> NDArray[np.complex64]:
    if len(trace) - chunk.lead < length:
        return np.empty((0, length // 2 + 1), np.complex64)
    windows = sliding_window_view(trace, length)[chunk.core.start : chunk.core.stop : length // 2]
    return tapered_fft(windows, hann(length))


def _triggered_sum(trace: Samples, samples: Indices, reach: int) -> tuple[Floats, int]:
    total, count = np.zeros(2 * reach + 1), 0
    for first in range(0, len(samples), step := CHUNK_VALUES // 4 // len(total)):
        rows = sliding_window_view(trace, len(total))[samples[first : first + step] - reach]
        part = np.ones(len(rows), np.float32) @ rows
        if np.isnan(part).any():
            rows = rows[~np.isnan(rows).any(axis=1)]
            part = rows.sum(axis=0)
        total, count = total + part, count + len(rows)
    return total, count


def _coherence(sums: _Sums, frequency: Floats, highest_hz: float) -> xr.Dataset:
    """Peaks are sought up to `highest_hz`."""
    cross, field_power, spike_power = sums.spectra
    windows = np.where(sums.windows > 1, sums.windows, np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        coherence = np.abs(cross) ** 2 / (field_power.real * spike_power.real)
    # Each window's mean was removed, so nothing is known at 0 Hz.
    coherence[:, 0] = coherence[np.isnan(windows)] = np.nan
    known = np.isfinite(coherence).any(axis=1)
    if not known.any():
        reason = "Coherence needs two whole windows in which the field varies and a unit fires."
        return xr.Dataset(attrs={"skipped_coherence": reason})
    effective = windows / (1 + 2 * OVERLAP_CORRELATION * (windows - 1) / windows)
    threshold = coherence_threshold(effective)
    height = np.nan_to_num(coherence[:, frequency <= highest_hz], nan=-1)
    peak_hz = np.where(known, frequency[height.argmax(axis=1)], np.nan)
    best, dims = height.max(axis=1).argmax(), ("unit", "frequency")
    return xr.Dataset(
        {
            "spike_field_coherence": quantity(
                dims, coherence.astype("f4"), "1", "squared coherence"
            ),
            "spike_field_phase": quantity(
                dims, np.angle(cross).astype("f4"), "rad", "field's phase at spikes; 0 is its peak"
            ),
            "spike_field_threshold": quantity("unit", threshold, "1", "95% level at one frequency"),
            "spike_field_peak": quantity("unit", peak_hz, "Hz", "frequency of greatest coherence"),
            "peak_coherence": metric(height[best].max(), "1", "greatest spike-field coherence"),
            "peak_coherence_hz": metric(peak_hz[best], "Hz", "its frequency"),
        },
        {"frequency": quantity("frequency", frequency, "Hz", "frequency")},
    )
