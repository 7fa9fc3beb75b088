"""Views of bounded size from before and after processing: excerpt, overview and spectrum."""

import math
from collections.abc import Sequence

import numpy as np
import scipy.fft
import xarray as xr

from tracemill.core.arrays import Floats, Mask
from tracemill.core.recording import Recording, Samples, Span
from tracemill.core.variables import metric, quantity, squared, text
from tracemill.dsp.periodogram import hann, welch_sum
from tracemill.errors import NotApplicable
from tracemill.numerics.chunks import SpanCollector, subsample_chunks
from tracemill.numerics.subsample import run_means, subsample_linspace, usual_length
from tracemill.signal.line_noise import describe_mains, measure_line

SHOWN_CHANNELS = 16
EXCERPT_S, FEWEST_EXCERPT_SAMPLES, MOST_EXCERPT_SAMPLES = 10.0, 256, 16384

SPECTRUM_WINDOW_S, FEWEST_WINDOW_SAMPLES = 2.0, 256
"""Two seconds resolve the mains. Slow sensors need more than that to have a spectrum at all."""

SPECTRUM_VALUES, FEWEST_WINDOWS, MOST_WINDOWS = 1 << 22, 4, 64
"""The sample behind the spectra: the windows that fit in this many values, within limits."""

LINEAR_BINS = 1000
"""A spectrum keeps this many bins as they are, and averages higher ones in bands of 0.2%."""


def excerpt_tap(raw: Recording) -> SpanCollector:
    """The middle of the longest segment."""
    index, _, count = max(raw.spans(), key=lambda span: span.stop)
    wanted = max(round(EXCERPT_S * raw.rate_hz), FEWEST_EXCERPT_SAMPLES)
    length = min(wanted, MOST_EXCERPT_SAMPLES, count)
    span = Span(index, (count - length) // 2, (count + length) // 2)
    return SpanCollector([span], subsample_linspace(len(raw.channels), SHOWN_CHANNELS))


def spectrum_tap(raw: Recording) -> SpanCollector:
    """Windows of one length, spread evenly. The segments that hold most of the data set it."""
    wanted = max(round(SPECTRUM_WINDOW_S * raw.rate_hz), FEWEST_WINDOW_SAMPLES)
    length = min(scipy.fft.next_fast_len(wanted, real=True), usual_length(raw.spans(), 0.25))
    whole = [
        Span(index, count % length // 2, count % length // 2 + count // length * length)
        for index, _, count in raw.spans()
    ]
    channels = raw.primary[subsample_linspace(len(raw.primary), SHOWN_CHANNELS)]
    count = min(max(SPECTRUM_VALUES // (length * len(channels)), FEWEST_WINDOWS), MOST_WINDOWS)
    return SpanCollector(subsample_chunks(whole, length, count), channels)


def _processed_pieces(
    tap: SpanCollector, raw: Recording, processed: Recording
) -> list[tuple[int, Samples]]:
    """The first index and the values of the processed samples that lie in each tapped span."""
    ratio, pieces = processed.rate_hz / raw.rate_hz, []
    for index, start, stop in tap.spans:
        segment = processed.segments[index]
        length = min(max(round((stop - start) * ratio), 1), segment.n_samples)
        first = min(math.ceil(start * ratio), segment.n_samples - length)
        pieces.append((first, segment.load(first, first + length).take(tap.channels, axis=1)))
    return pieces


def describe_excerpt(
    tap: SpanCollector, raw: Recording, processed: Recording
) -> dict[str, xr.Variable]:
    segment, start, _ = tap.spans[0]
    names = np.array(raw.names)[tap.channels]
    variables = {"excerpt_channel": text("excerpt_channel", names, "channel")}
    for name, recording, (first, values) in (
        ("raw", raw, (start, tap.pieces[0])),
        ("processed", processed, _processed_pieces(tap, raw, processed)[0]),
    ):
        times = recording.time_s(segment, first + np.arange(len(values)))
        variables[f"{name}_time"] = quantity(f"{name}_time", times, "s", "time")
        variables[f"{name}_excerpt"] = quantity(
            (f"{name}_time", "excerpt_channel"), values, raw.unit, f"{name} signal"
        )
    return variables


def describe_spectra(
    tap: SpanCollector, raw: Recording, processed: Recording
) -> tuple[dict[str, xr.Variable], dict[str, str]]:
    """The spectra of the same windows before and after, the mains, and why any part is absent."""
    good = np.isin(tap.channels, processed.primary)
    good |= not good.any()
    after_pieces = [values for _, values in _processed_pieces(tap, raw, processed)]
    try:
        before = _mean_density(tap.pieces, good, raw.rate_hz)
        after = _mean_density(after_pieces, good, processed.rate_hz)
    except NotApplicable as reason:
        return {}, {"skipped_spectrum": str(reason), "skipped_mains": str(reason)}
    variables = {}
    for name, (frequency, psd, _) in (("before", before), ("after", after)):
        axis, unit = f"frequency_{name}", f"{squared(processed.unit)}/Hz"
        variables[axis] = quantity(axis, _thinned(frequency), "Hz", "frequency")
        variables[f"psd_{name}"] = quantity(axis, _thinned(psd), unit, f"mean density {name}")
    try:
        variables |= describe_mains(*before, processed.unit)
    except NotApplicable as reason:
        return variables, {"skipped_mains": str(reason)}
    ratio, _ = measure_line(*after[:2], float(variables["mains_hz"]))
    if ratio > 0:
        meaning = "processed mains peak over its surroundings"
        variables["mains_after_db"] = metric(10 * math.log10(ratio), "dB", meaning)
    return variables, {}


def _mean_density(
    pieces: Sequence[Samples], channels: Mask, rate_hz: float
) -> tuple[Floats, Floats, int]:
    """Frequencies, the mean periodogram of the pieces and channels, and the pieces that count."""
    length = len(pieces[0])
    if length < 4:
        raise NotApplicable("The segments are too short for a spectrum.")
    joined = np.concatenate(pieces)
    joined[np.isinf(joined)] = np.nan
    total, used = welch_sum(joined, rate_hz, hann(length), length)
    if not used[channels].any():
        raise NotApplicable("Every window in the sample has missing values.")
    psd = total[channels].sum(axis=0) / used[channels].sum()
    return (
        np.arange(len(psd), dtype=np.float64) * (rate_hz / length),
        psd,
        int(used[channels].max()),
    )


def _thinned(values: Floats) -> Floats:
    if len(values) <= LINEAR_BINS:
        return values
    count = math.ceil(math.log(len(values) / LINEAR_BINS) * LINEAR_BINS / 2)
    higher = np.geomspace(LINEAR_BINS, len(values), count, endpoint=False).astype(int)
    return run_means(values, np.union1d(np.arange(LINEAR_BINS), higher))
