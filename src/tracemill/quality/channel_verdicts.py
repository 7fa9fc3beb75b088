"""The one verdict on each channel, for the field and for the spike band, with its evidence."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from tracemill.core.arrays import Array, Floats, Mask
from tracemill.core.recording import Recording
from tracemill.core.variables import metric, quantity, text
from tracemill.quality.bad_channels import ChannelScreening
from tracemill.quality.window_stats import WindowStats

MOSTLY = 0.5
"""A channel is bad when it is flat or missing for over this share of the time that others work."""

CLIPPED_SHARE, RUINED_SHARE = 0.01, 0.25
"""Shares of clipped samples from which a channel is called clipped, and from which it is bad."""

FEWEST_BITS_TO_CLIP = 7
"""A sensor with fewer levels than this rests on its extremes in ordinary use."""


@dataclass(frozen=True, eq=False)
class ChannelVerdicts:
    bad: Mask
    bad_in_spike_band: Mask
    variables: dict[str, xr.Variable]


def user_verdicts(recording: Recording, bad: tuple[str, ...], good: tuple[str, ...]) -> Array:
    """For each channel "good", "marked" or "". The settings outrank the file's own marks."""
    named = np.array(["marked" if channel.bad else "" for channel in recording.channels], "U6")
    named[recording.indices_of(good, "preprocess.good_channels")] = "good"
    named[recording.indices_of(bad, "preprocess.bad_channels")] = "marked"
    return named


def judge_channels(
    recording: Recording,
    survey: WindowStats,
    screening: ChannelScreening,
    bits: Floats,
    named: Array,
) -> ChannelVerdicts:
    """Each channel's status is that of the first rule that holds."""
    counts = {"missing": survey.missing, "clipped": _clipped(survey, bits), "flat": survey.flat}
    shares = {name: count.sum(axis=0) / recording.n_samples for name, count in counts.items()}
    electrodes, clipped = recording.kind != "generic", shares["clipped"]
    never_varies = (survey.extremes[0] == survey.extremes[1]) & (recording.n_samples > 1)
    levels = "its noise is {noise:.1f} times the usual channel's, its amplitude {amplitude:.1f}"
    both, field, neither = (True, True), (True, False), (False, False)
    rules = (
        ("good", named == "good", neither, "listed in preprocess.good_channels"),
        ("marked", named == "marked", both, "listed in preprocess.bad_channels, or in the file"),
        ("missing", np.isnan(survey.extremes[0]), both, "it has no valid sample"),
        ("missing", _mostly_alone(survey.missing, survey), both, "{missing:.0%} is missing"),
        ("flat", never_varies, both, "it never varies"),
        ("clipped", electrodes & (clipped > RUINED_SHARE), both, "{clipped:.0%} is clipped"),
        (
            "flat",
            electrodes & _mostly_alone(survey.flat, survey),
            both,
            "it is constant for {flat:.0%} of the time",
        ),
        ("flat", screening.dead, both, "its amplitude is {amplitude:.2g} of the usual channel's"),
        ("noisy", screening.noisy, both, levels),
        ("noisy", screening.loud, field, levels),
        (
            "unrelated",
            screening.unrelated,
            field,
            "it correlates by {agreement:.2f} at most with any other",
        ),
        ("clipped", clipped > CLIPPED_SHARE, neither, "{clipped:.1%} is clipped"),
    )
    figures = shares | {
        "noise": screening.noise_ratio,
        "amplitude": screening.amplitude_ratio,
        "agreement": screening.agreement,
    }
    status, evidence = np.full((2, len(named)), "", object)
    bad = np.zeros((2, len(named)), bool)
    for verdict, holds, is_bad, words in rules:
        for channel in np.flatnonzero(holds & (status == "")):
            status[channel], bad[:, channel] = verdict, is_bad
            evidence[channel] = words.format(**{key: of[channel] for key, of in figures.items()})
    status[status == ""] = "good"
    variables = {
        "channel_status": text("channel", status, "good, or the channel's fault"),
        "channel_bad": quantity(
            "channel", bad[0].astype("i1"), "1", "1 if left out of the field's analyses"
        ),
        "channel_bad_spikes": quantity("channel", bad[1].astype("i1"), "1", "1 if not sorted"),
        "channel_evidence": text("channel", evidence, "why the channel is not good"),
        **_describe_screening(screening, recording.unit),
        **{
            f"{name}_share": quantity("channel", share, "1", f"share of samples that are {name}")
            for name, share in shares.items()
        },
        "n_bad_channels": metric(int(bad[0].sum()), "1", "channels left out of analyses"),
    }
    return ChannelVerdicts(bad[0], bad[1], variables)


def _clipped(survey: WindowStats, bits: Floats) -> Array:
    """Samples at a known limit, or heaped on an extreme. Zero is a natural floor, not a limit."""
    credible = (survey.extremes != 0) & (bits >= FEWEST_BITS_TO_CLIP)
    return survey.railed + (survey.piled * credible[:, None]).sum(axis=0)


def _mostly_alone(lost: Array, survey: WindowStats) -> Mask:
    """A dropout or padding that all channels share says nothing against any one of them."""
    shared = lost.min(axis=1).sum()
    return lost.sum(axis=0) - shared > MOSTLY * (survey.n_samples.sum() - shared)


def _describe_screening(screening: ChannelScreening, unit: str) -> dict[str, xr.Variable]:
    variables = {
        "agreement": quantity("channel", screening.agreement, "1", "best correlation with another"),
        "channel_doubt": quantity(
            "channel", screening.doubtful.astype("i1"), "1", "1 if far louder than many others"
        ),
    }
    for name, meaning in (("noise", "noise floor"), ("amplitude", "robust standard deviation")):
        variables[name] = quantity("channel", getattr(screening, name), unit, f"raw {meaning}")
        variables[f"{name}_ratio"] = quantity(
            "channel", getattr(screening, f"{name}_ratio"), "1", f"{name} over the usual channel's"
        )
    return variables
