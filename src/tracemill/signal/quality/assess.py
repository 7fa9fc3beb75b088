"""Verdicts on channels and stretches, with their evidence, from a survey of the raw samples."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from tracemill.core.arrays import Array, Floats, Mask
from tracemill.core.recording import Recording, Samples
from tracemill.core.variables import metric, quantity, text
from tracemill.numerics.robust_stats import valid_median
from tracemill.settings.preprocess import PreprocessSettings
from tracemill.signal.quality.adc_range import bits_used, describe_converter
from tracemill.signal.quality.bad_channels import ChannelScreening, screen_pieces
from tracemill.signal.quality.window_stats import WindowStats

MOSTLY = 0.5
"""A channel is bad when it is flat or missing for over this share of the time that others work."""

CLIPPED_SHARE, RUINED_SHARE = 0.01, 0.25
"""Shares of clipped samples from which a channel is called clipped, and from which it is bad."""

BURST_RATIO = 10.0
"""A window this many times its channel's usual spread is noisy. Most blinks stay under it."""

FEWEST_BITS_TO_CLIP = 7
"""A sensor with fewer levels than this rests on its extremes in ordinary use."""

MOST_STRETCHES = 2000
"""The longest are listed. The shares count them all."""

Shares = dict[str, Floats]


def assess_quality(
    recording: Recording,
    survey: WindowStats,
    pieces: Sequence[Samples],
    settings: PreprocessSettings,
) -> dict[str, xr.Variable]:
    """Judge the channels and stretches. `pieces` are the samples of `screening_spans`."""
    screening = screen_pieces(recording, pieces)
    bits = bits_used(survey.extremes, pieces)
    burst = _burst_ratio(recording, survey)
    counts = {
        "missing": survey.missing,
        "clipped": _clipped(survey, bits),
        "flat": survey.flat,
        "noisy": (burst > BURST_RATIO) * survey.n_samples[:, None],
    }
    shares = {name: count.sum(axis=0) / recording.n_samples for name, count in counts.items()}
    status, bad, evidence = _verdicts(recording, survey, screening, shares)
    for setting, verdict in (("good_channels", "good"), ("bad_channels", "marked")):
        named = recording.indices_of(getattr(settings, setting), f"preprocess.{setting}")
        status[named], bad[named] = verdict, verdict != "good"
        evidence[named] = f"listed in preprocess.{setting}"
    # Silence in a sound and a sensor at rest are flat without being faults.
    faults = sum(n for name, n in counts.items() if name != "flat" or recording.kind != "generic")
    spoilt = np.minimum(faults, survey.n_samples[:, None]).sum(axis=0) / recording.n_samples
    return {
        "channel_status": text("channel", status, "good, flat, noisy, clipped, missing or marked"),
        "channel_bad": quantity("channel", bad.astype(np.int8), "1", "1 if left out of analyses"),
        "channel_evidence": text("channel", evidence, "why the channel is not good"),
        **_describe_screening(screening, recording.unit),
        **{
            f"{name}_share": quantity("channel", share, "1", f"share of samples that are {name}")
            for name, share in shares.items()
        },
        **_describe_stretches(survey, counts, burst),
        **describe_converter(recording, survey.extremes, bits),
        "n_bad_channels": metric(int(bad.sum()), "1", "channels left out of analyses"),
        "usable_share": metric(
            float(np.mean(~bad * (1 - spoilt))),
            "1",
            "share of samples in no bad channel or stretch",
        ),
    }


def _burst_ratio(recording: Recording, survey: WindowStats) -> Samples:
    """Each bin's largest spread over its channel's usual one. A loud sound is no fault."""
    ratio = np.zeros_like(survey.most_spread)
    if recording.kind != "generic":
        usual = valid_median((np.sqrt(survey.least_spread) * np.sqrt(survey.most_spread)).T)
        neural = np.array([channel.role == "neural" for channel in recording.channels])
        np.divide(survey.most_spread, usual, out=ratio, where=neural & (usual > 0))
    return ratio


def _clipped(survey: WindowStats, bits: Floats) -> Array:
    """Samples at a known limit, or heaped on an extreme. Zero is a natural floor, not a limit."""
    credible = (survey.extremes != 0) & (bits >= FEWEST_BITS_TO_CLIP)
    return survey.railed + (survey.piled * credible[:, None]).sum(axis=0)


def _verdicts(
    recording: Recording, survey: WindowStats, screening: ChannelScreening, shares: Shares
) -> tuple[Array, Mask, Array]:
    """Each channel's status, whether it is bad, and the evidence, by the first rule that holds."""
    electrodes = recording.kind != "generic"
    never_varies = (survey.extremes[0] == survey.extremes[1]) & (recording.n_samples > 1)
    mostly_flat = electrodes & _mostly_alone(survey.flat, survey)
    clipped = shares["clipped"]
    rules = (
        ("missing", np.isnan(survey.extremes[0]), True, "it has no valid sample"),
        ("missing", _mostly_alone(survey.missing, survey), True, "{missing:.0%} is missing"),
        ("flat", never_varies, True, "it never varies"),
        ("clipped", electrodes & (clipped > RUINED_SHARE), True, "{clipped:.0%} is clipped"),
        ("flat", mostly_flat, True, "it is constant for {flat:.0%} of the time"),
        ("flat", screening.dead, True, "its amplitude is {amplitude:.2g} of the median channel's"),
        (
            "noisy",
            screening.noisy,
            True,
            "its noise is {noise:.1f} times the median channel's, its amplitude {amplitude:.1f}",
        ),
        ("clipped", clipped > CLIPPED_SHARE, False, "{clipped:.1%} is clipped"),
    )
    figures = {**shares, "noise": screening.noise_ratio, "amplitude": screening.amplitude_ratio}
    status, evidence = np.full(len(clipped), "good", object), np.full(len(clipped), "", object)
    bad = np.zeros(len(clipped), bool)
    for verdict, holds, is_bad, words in rules:
        for channel in np.flatnonzero(holds & (status == "good")):
            status[channel], bad[channel] = verdict, is_bad
            evidence[channel] = words.format(**{key: of[channel] for key, of in figures.items()})
    return status, bad, evidence


def _mostly_alone(lost: Array, survey: WindowStats) -> Mask:
    """A dropout or padding that all channels share says nothing against any one of them."""
    shared = lost.min(axis=1).sum()
    return lost.sum(axis=0) - shared > MOSTLY * (survey.n_samples.sum() - shared)


def _describe_screening(screening: ChannelScreening, unit: str) -> dict[str, xr.Variable]:
    variables = {}
    for name, meaning in (("noise", "noise floor"), ("amplitude", "robust standard deviation")):
        variables[name] = quantity("channel", getattr(screening, name), unit, f"raw {meaning}")
        variables[f"{name}_ratio"] = quantity(
            "channel", getattr(screening, f"{name}_ratio"), "1", f"{name} over the median channel's"
        )
    return variables


def _describe_stretches(
    survey: WindowStats, counts: dict[str, Array], burst: Samples
) -> dict[str, xr.Variable]:
    """Runs of affected bins within one channel and segment, in order of time."""
    joined = np.diff(survey.segment) == 0
    found = []
    for kind, count in enumerate(counts.values()):
        hit = (count > 0).T
        carried = hit[:, 1:] & hit[:, :-1] & joined
        channel, first = np.nonzero(hit & ~np.pad(carried, ((0, 0), (1, 0))))
        _, last = np.nonzero(hit & ~np.pad(carried, ((0, 0), (0, 1))))
        found.append(np.column_stack([first, last, channel, np.full(len(first), kind)]))
    runs = np.concatenate(found)
    longest = runs[np.argsort(runs[:, 0] - runs[:, 1], kind="stable")[:MOST_STRETCHES]]
    listed = longest[np.argsort(longest[:, 0], kind="stable")]
    names = np.array(list(counts))[listed[:, 3]]
    evidence = [
        burst[first : last + 1, channel].max()
        if name == "noisy"
        else counts[name][first : last + 1, channel].sum()
        / survey.n_samples[first : last + 1].sum()
        for (first, last, channel, _), name in zip(listed, names, strict=True)
    ]
    meaning = "share of its samples affected; if noisy, its spread over the channel's usual one"
    return {
        "stretch_start": quantity("stretch", survey.start_s[listed[:, 0]], "s", "start"),
        "stretch_stop": quantity("stretch", survey.stop_s[listed[:, 1]], "s", "end"),
        "stretch_channel": quantity("stretch", listed[:, 2], "1", "index of the channel"),
        "stretch_kind": text("stretch", names, "missing, clipped, flat or noisy"),
        "stretch_evidence": quantity("stretch", np.array(evidence, float), "1", meaning),
        "n_stretches": metric(len(runs), "1", "missing, clipped, flat or noisy stretches"),
    }
