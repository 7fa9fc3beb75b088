"""The session's time along a panel, with long pauses closed up and the events above it."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from tracemill.core.epochs import Epochs
from tracemill.report.formatting import exact
from tracemill.report.plotting.artists import Colours, boxes, curves, heat
from tracemill.report.plotting.decimate import Array, mean_of_finite, stride
from tracemill.report.plotting.panels import Entry
from tracemill.report.plotting.style import GREY, PALE, class_colours
from tracemill.report.plotting.ticks import fixed_ticks, inches

MOSTLY_PAUSES = 0.5
"""Where pauses would take more than this share of the axis, they are closed up."""
PAUSE_WIDTH, ALL_PAUSES_WIDTH = 0.02, 0.2
"""The width left to one pause, and to all together, as shares of the recorded time."""

FEWEST_BINS = 4
"""With fewer, there is no course over time to see."""
COLUMNS = 1100
MOST_EVENTS = 1500
STRIP_INCHES = 0.09
MARK_POINTS = 1.0
"""The width of the line that stands for a brief event."""
STRIP_PAD = 11
"""Points by which a title stands clear of the strip of events."""


class TimeAxis:
    """The time covered by bins that run from `start` to `stop`, in ascending seconds."""

    def __init__(self, start: Array, stop: Array) -> None:
        self.start, self.stop = start, np.maximum.accumulate(stop)
        between = start[1:] - self.stop[:-1]
        recorded = self.stop[-1] - start[0] - between.clip(0).sum()
        paused = np.flatnonzero(between > recorded / (2 * COLUMNS))
        self.pauses = self.stop[paused], start[paused + 1]
        self._times = np.array([start[0], *np.ravel(self.pauses, "F"), self.stop[-1]])
        lengths = np.diff(self._times)
        self.closed_up = bool(lengths[1::2].sum() > MOSTLY_PAUSES * lengths.sum())
        if self.closed_up:
            share = min(PAUSE_WIDTH, ALL_PAUSES_WIDTH / len(paused))
            lengths[1::2] = np.minimum(lengths[1::2], share * lengths[::2].sum())
        self._places = start[0] + np.cumsum([0, *lengths])
        self.limits = float(self._places[0]), float(self._places[-1])

    def place(self, time_s: ArrayLike) -> Array:
        """Where these times lie along the axis: at their own value, unless pauses are closed up."""
        return np.interp(np.asarray(time_s, float), self._times, self._places)

    @property
    def centres(self) -> Array:
        return self.place((self.start + self.stop) / 2)

    def apply(self, axes: Axes, *, labelled: bool = True) -> None:
        if self.closed_up:
            times = self._tick_times(inches(axes.xaxis))
            fixed_ticks(axes.xaxis, self.place(times), [exact(time) for time in times])
        axes.set_xlim(self.limits)
        if labelled:
            axes.set_xlabel("Time (s), pauses closed up" if self.closed_up else "Time (s)")
        else:
            axes.xaxis.set_visible(False)

    def shade_pauses(self, axes: Axes) -> None:
        across = self.place(self.pauses[0]), self.place(self.pauses[1])
        boxes(axes, across, (0, 1), PALE, transform=axes.get_xaxis_transform(), zorder=3)

    def columns(self, values: Array) -> Array:
        """`values` shaped (row, bin) on evenly spaced columns, NaN within a pause."""
        edges = np.linspace(*self.limits, COLUMNS + 1)
        times = np.interp((edges[1:] + edges[:-1]) / 2, self._places, self._times)
        each = max(len(self.start) // COLUMNS, 1)
        if each > 1:
            whole = np.pad(values, ((0, 0), (0, -len(self.start) % each)), constant_values=np.nan)
            values = mean_of_finite(whole.reshape(len(values), -1, each), 2)
        # Bins that overlap share the time between them.
        owner = np.searchsorted(
            np.maximum(self.start[1:], (self.start[1:] + self.stop[:-1]) / 2), times
        )
        paused = np.searchsorted(self._times, times, "right") % 2 == 0
        return np.where(paused, np.nan, values[:, owner // each])

    def image(
        self, axes: Axes, values: Array, rows: tuple[float, float] | None = None, **scale: Any
    ) -> AxesImage:
        """Draw `values` shaped (row, bin). `rows` are the outer edges; by default they count."""
        rows = rows or (-0.5, len(values) - 0.5)
        return heat(axes, self.columns(values), extent=(*self.limits, *rows), **scale)

    def steps(self, axes: Axes, values: Array, colours: Colours) -> None:
        """A line for each row of `values` shaped (row, bin), broken at the pauses."""
        curves(
            axes, np.linspace(*self.limits, COLUMNS), self.columns(values), colours, linewidths=0.9
        )

    def envelope(self, axes: Axes, low: Array, high: Array, *, colour: str = GREY) -> None:
        """The band between each bin's extremes."""
        edges = self.place(np.column_stack([self.start, self.stop]).ravel())
        axes.fill_between(edges, low.repeat(2), high.repeat(2), color=colour, linewidth=0.4)

    def has_events(self, events: xr.Dataset | None) -> bool:
        start, stop, _ = shown_events(events)
        return bool(np.any((stop >= self.start[0]) & (start <= self.stop[-1])))

    def strip(self, axes: Axes, start: Array, stop: Array, colours: Array) -> None:
        """Coloured intervals just above a panel. One too short for a pixel is a thin line."""
        shown = stride(len(start), MOST_EVENTS)
        left, right = self.place(start[shown]), self.place(stop[shown])
        thin = (right - left) * inches(axes.xaxis) * 72 < MARK_POINTS * np.diff(self.limits)
        height = STRIP_INCHES / inches(axes.yaxis)
        placing = {"transform": axes.get_xaxis_transform(), "clip_on": False, "snap": True}
        boxes(
            axes,
            (left, right),
            (1 + height / 4, 1 + height * 1.25),
            colours[shown],
            edgecolors=colours[shown],
            linewidths=MARK_POINTS * thin,
            **placing,
        )

    def mark_events(self, axes: Axes, events: xr.Dataset | None) -> list[Entry]:
        """Put the labelled intervals, else the markers, above a panel. Returns their legend."""
        start, stop, labels = shown_events(events)
        inside = (stop >= self.start[0]) & (start <= self.stop[-1])
        if not inside.any():
            return []
        names, codes = np.unique(labels[inside], return_inverse=True)
        colours = class_colours(names, events)
        self.strip(axes, start[inside], stop[inside], np.array(list(colours.values()))[codes])
        return [(name, colour, "s") for name, colour in colours.items()]

    def _tick_times(self, width: float) -> list[float]:
        """Round times within the recorded stretches, no two closer than their labels allow."""
        room = np.diff(self.limits)[0] * 0.7 / width
        step = np.diff(MaxNLocator(1, steps=[1, 2, 5, 10]).tick_values(0, room / 3))[0]
        even = np.interp(np.arange(*self.limits, room / 4), self._places, self._times)
        times: list[float] = []
        for time in np.ceil(even / step) * step:
            recorded = np.searchsorted(self._times, time, "right") % 2 == 1
            if recorded and (not times or np.diff(self.place([times[-1], time]))[0] >= room):
                times.append(float(time))
        return times


def shown_events(events: xr.Dataset | None) -> tuple[Array, Array, Array]:
    """The start, stop and label of the epochs that figures mark."""
    if events is None:
        return np.empty(0), np.empty(0), np.empty(0, str)
    epochs = Epochs.of(events).labelled(markers=True)
    epochs = epochs[np.argsort(epochs.onset_s, kind="stable")]
    return *epochs.extents_s(), epochs.condition


def labels_at(events: xr.Dataset | None, time_s: Array) -> Array:
    """The label of the interval in which each time lies, or ""."""
    start, stop, labels = shown_events(events)
    if not len(start):
        return np.full(len(time_s), "")
    owner = np.searchsorted(start, time_s, "right") - 1
    return np.where((owner >= 0) & (time_s < stop[owner]), labels[owner], "")
