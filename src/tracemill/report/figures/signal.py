"""Figures of `signal.nc`."""

from itertools import groupby

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tracemill.core.arrays import Array
from tracemill.core.intervals import Intervals
from tracemill.errors import NotApplicable
from tracemill.messages import listed
from tracemill.report.elements import figure
from tracemill.report.formatting import hertz, shortened, with_unit
from tracemill.report.plotting import artists
from tracemill.report.plotting.decimate import (
    finite,
    log_thinned,
    mean_of_finite,
    median_of_finite,
    stride,
    value_range,
)
from tracemill.report.plotting.panels import (
    COLOUR_BAR,
    RIGHT,
    Entry,
    colour_bar,
    describe,
    legend,
    panels,
    room_for,
)
from tracemill.report.plotting.stacked_traces import UNLIKE_ROWS, StackedTraces
from tracemill.report.plotting.style import (
    BLACK,
    BLUE,
    GREY,
    INK,
    OLIVE,
    ORANGE,
    PALE,
    PINK,
    RED,
    WINE,
)
from tracemill.report.plotting.ticks import log_scale, name_ticks
from tracemill.report.plotting.time_axis import FEWEST_BINS, TimeAxis

STRETCH_COLOURS = {
    **dict.fromkeys(("missing", "marked", "blank"), BLACK),
    "clipped": WINE,
    "flat": OLIVE,
    **dict.fromkeys(("glitch", "step", "noisy", "burst", "pulse"), RED),
}
"""None of them is the colour of one of the first three labels."""
MOST_MARKS, THINNEST_MARK = 4000, 300
MOST_ENVELOPES = 8
"""With more channels, the overview is an image."""


def _was_changed(signal: xr.Dataset) -> bool:
    return any(signal.attrs[name] != "none" for name in ("resampling", "filter", "reference"))


@figure(
    "Raw and processed traces",
    "The middle of the longest segment, on up to 16 channels. Where the signal was processed, both "
    "panels have one scale, so what is missing on the right was removed. Bad channels are red.",
    needs=["raw_excerpt", "processed_excerpt"],
)
def traces(signal: xr.Dataset) -> Figure:
    names, raw = signal["excerpt_channel"].values, signal["raw_excerpt"].values
    artists.require_values(raw, "Every sample in the middle of the longest segment is missing.")
    if len(raw) < 2:
        raise NotApplicable("No segment has more than one sample.")
    processed = signal["processed_excerpt"].values
    changed = _was_changed(signal) or not np.array_equal(raw, processed, equal_nan=True)
    stages = ["raw", "processed"] if changed and signal.sizes["processed_time"] > 1 else ["raw"]
    height = float(np.clip(0.4 * len(names), 1.5, 4.2))
    drawing, row = panels(len(stages), height=height, left=room_for(names), gap=0.5)
    bad = signal["channel"].values[signal["channel_bad"].values > 0]
    stack = StackedTraces(raw, signal["raw_excerpt"].attrs["units"], 0.001)
    for axes, stage in zip(row, stages, strict=True):
        time, values = signal[f"{stage}_time"].values, signal[f"{stage}_excerpt"].values
        colours = np.where(np.isin(names, bad), RED, INK if stage == "raw" else BLUE)
        stack.draw(axes, time, values, colours)
        rate = hertz(signal.attrs["raw_rate_hz" if stage == "raw" else "rate_hz"])
        title = f"{stage.capitalize()}, {rate}" if changed else f"Raw, {rate}, analysed as it is"
        describe(axes, "Time (s)", title=title)
        axes.set(xlim=signal["raw_time"].values[[0, -1]], ylim=row[0].get_ylim(), yticks=[])
    stack.name(row[0], names)
    return drawing


@figure(
    "The whole recording, with its gaps and bad intervals",
    "The range of the raw signal over time. An even texture is a steady recording; coloured marks "
    "are bad intervals, of one channel or of all, pink rows are bad channels, and pale columns "
    "are gaps.",
    needs=["overview_min", "overview_max"],
    uses=["events"],
)
def overview(signal: xr.Dataset, events: xr.Dataset | None = None) -> Figure:
    names, low, high = (signal[name].values for name in ("channel", "overview_min", "overview_max"))
    artists.require_values(high, "Every sample is missing.")
    if len(low) < FEWEST_BINS:
        raise NotApplicable("The recording is too short to follow over time.")
    clock = TimeAxis(signal["overview_start"].values, signal["overview_stop"].values)
    few = len(names) <= MOST_ENVELOPES
    height = float(np.clip(0.35 * len(names), 1.5, 3.1))
    drawing, (axes,) = panels(
        height=height, left=room_for(names), right=RIGHT if few else COLOUR_BAR, legend=True
    )
    if few:
        _envelopes(axes, clock, signal)
    else:
        _ranges(axes, clock, high - low)
        artists.name_rows(axes, names)
    clock.shade_pauses(axes)
    clock.apply(axes)
    gaps: list[Entry] = [("gap", PALE, "s")] if len(clock.pauses[0]) else []
    legend(drawing, _mark_stretches(axes, clock, signal) + gaps + clock.mark_events(axes, events))
    return drawing


def _envelopes(axes: Axes, clock: TimeAxis, signal: xr.Dataset) -> None:
    low, high = signal["overview_min"].values, signal["overview_max"].values
    # The scale is that of the valid signal, so that an artefact does not flatten it.
    faults = Intervals.of(signal["stretch_start"].values, signal["stretch_stop"].values)
    clean = faults.overlap_s(clock.start, clock.stop) == 0
    clean |= not clean.any()
    stack = StackedTraces(
        np.r_[low[clean], high[clean]], signal["overview_max"].attrs["units"], 0.002
    )
    stack.centres = np.nan_to_num(mean_of_finite((low + high)[clean] / 2, 0))
    low, high = stack.place(low), stack.place(high)
    for row, bad in enumerate(signal["channel_bad"].values):
        reach = 0.45 if bad else 1.0
        for ends in (low, high):
            ends[:, row] = ends[:, row].clip(-row - reach, -row + reach)
        clock.envelope(axes, low[:, row], high[:, row], colour=PINK if bad else GREY)
    stack.fit(axes, np.concatenate([low, high]))
    stack.name(axes, signal["channel"].values)


def _ranges(axes: Axes, clock: TimeAxis, ranges: Array) -> None:
    usual = median_of_finite(ranges.T)
    relative = ranges / np.where(usual > 0, usual, np.inf)
    rows = (0.5 - len(usual), 0.5)
    image = clock.image(axes, relative.T[::-1], rows, limits=(0, 5), colours="Blues")
    colour_bar(axes, image, "Range / channel's median range")
    describe(axes, y="Channel")


def _mark_stretches(axes: Axes, clock: TimeAxis, signal: xr.Dataset) -> list[Entry]:
    """One channel's interval is marked in its row, and one of all channels is a column."""
    kinds, channel = signal["stretch_kind"].values, signal["stretch_channel"].values
    across = clock.place(signal["stretch_start"].values), clock.place(signal["stretch_stop"].values)
    colours, count = np.array([STRETCH_COLOURS[kind] for kind in kinds]), signal.sizes["channel"]
    below = 0.38 if count <= MOST_ENVELOPES else -0.5
    for rows, low, high, alpha in (
        (channel >= 0, -channel - 0.5, -channel - below, 1),
        (channel < 0, np.full(len(kinds), 0.5 - count), np.full(len(kinds), 0.5), 0.3),
    ):
        shown = np.flatnonzero(rows)[stride(int(rows.sum()), MOST_MARKS)]
        style = {"edgecolors": colours[shown], "linewidths": 0.8, "zorder": 4, "alpha": alpha}
        left = across[0][shown]
        ends = left, np.maximum(across[1][shown], left + np.diff(clock.limits) / THINNEST_MARK)
        artists.boxes(axes, ends, (low[shown], high[shown]), colours[shown], **style)
    present = [kind for kind in STRETCH_COLOURS if kind in kinds]
    by_colour = groupby(present, STRETCH_COLOURS.__getitem__)
    return [(", ".join(names), colour) for colour, names in by_colour]


@figure(
    "Channel quality",
    "Each channel's amplitude and high-frequency noise in the raw signal. A channel far from the "
    "dashed median may be loose or dead; those in red are left out of the analyses.",
    needs=["noise", "amplitude", "channel_bad"],
    where=lambda signal: signal.sizes["channel"] > 1,
)
def quality(signal: xr.Dataset) -> Figure:
    names, bad = signal["channel"].values, signal["channel_bad"].values > 0
    artists.require_values(signal["noise"].values, "The segments are too short to measure noise.")
    drawing, row = panels(2, height=1.7, legend=bool(bad.any()))
    for axes, name, title in zip(
        row, ("amplitude", "noise"), ("Robust SD", "Noise floor"), strict=True
    ):
        values = signal[name].values
        _by_channel(axes, values, bad)
        name_ticks(axes.xaxis, names, limit=10)
        lowest, highest = (shortened(names[pick(values)]) for pick in (np.nanargmin, np.nanargmax))
        ends = f"Lowest {lowest}, highest {highest}" * (len(names) > MOST_ENVELOPES)
        describe(axes, "Channel", with_unit(title, signal[name]), ends)
    legend(drawing, [("used", BLUE, "o"), ("bad", RED, "X")] if bad.any() else [])
    return drawing


def _by_channel(axes: Axes, values: Array, bad: Array) -> None:
    """On a logarithmic axis if need be, at whose foot lie the channels with no amplitude."""
    low, high = value_range(values[values > 0], 0)
    limits = (0.0, 1.15 * high)
    if high > UNLIKE_ROWS * low > 0:
        log_scale(axes.yaxis)
        limits = (low / 3, 2 * high)
    at, shown = np.arange(len(values)), np.fmax(values, limits[0])
    artists.dots(axes, at[~bad], shown[~bad], BLUE, 5 if len(at) <= 64 else 3, clip_on=False)
    artists.dots(axes, at[bad], shown[bad], RED, 7, marker="X", clip_on=False)
    artists.level(axes, float(np.median(finite(values))))
    axes.set(xlim=(-0.6, len(at) - 0.4), ylim=limits)


@figure(
    "Spectrum before and after processing",
    "Mean density of the good channels, in the same windows before and after. Narrow peaks at 50 "
    "or 60 Hz and their multiples are mains; where the curves part, a filter acted.",
    needs=["psd_before", "psd_after"],
)
def spectrum(signal: xr.Dataset) -> Figure:
    drawing, (axes,) = panels(height=2.0, legend=True)
    stages = {"before": ("raw", GREY, 2.0), "after": ("processed", BLUE, 1.0)}
    lowest = []
    for stage in ("after", "before"):
        frequency, density = signal[f"frequency_{stage}"].values, signal[f"psd_{stage}"].values
        artists.spectrum_axes(axes, frequency, density)
        lowest.append(axes.get_ylim()[0])
        _, colour, width = stages[stage]
        axes.plot(*log_thinned(frequency, density), color=colour, linewidth=width, zorder=4 - width)
    axes.set_ylim(bottom=max(min(lowest), lowest[1] / 1000))
    title = "" if _was_changed(signal) else "Nothing was filtered, so the two curves are one"
    describe(axes, y=with_unit("Density", signal["psd_before"]), title=title)
    legend(drawing, [(name, colour) for name, colour, _ in stages.values()])
    return drawing


@figure(
    "Response of the filters",
    "The gain of all filtering together, the anti-alias filter included. Frequencies at 0 dB pass "
    "unchanged, and the dots mark where half the power is left. No filter shifts the phase.",
    needs=["response_db"],
)
def response(signal: xr.Dataset) -> Figure:
    drawing, (axes,) = panels(height=1.5)
    cutoffs = signal["cutoff_hz"].values
    axes.plot(signal["response_frequency"].values, signal["response_db"].values, color=BLUE)
    artists.dots(axes, cutoffs, np.full(len(cutoffs), -3), ORANGE, 6)
    log_scale(axes.xaxis)
    axes.set_ylim(-100, 8)
    title = f"−3 dB at {listed(map(hertz, cutoffs), 6)}" if len(cutoffs) else ""
    describe(axes, "Frequency (Hz)", "Gain (dB)", title)
    return drawing
