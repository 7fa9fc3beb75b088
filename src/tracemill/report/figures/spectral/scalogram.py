"""Figures of `scalogram.nc`."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tracemill.core.arrays import Array
from tracemill.report.elements import figure
from tracemill.report.formatting import shortened, unit_text, with_unit
from tracemill.report.plotting import artists
from tracemill.report.plotting.channel_picks import mean_title
from tracemill.report.plotting.decimate import (
    decibels,
    highest,
    mean_of_finite,
    median_of_finite,
    symmetric_range,
    value_range,
)
from tracemill.report.plotting.panels import COLOUR_BAR, colour_bar, describe, legend, panels
from tracemill.report.plotting.style import BLUE, INK, MAGNITUDE, SIGNED
from tracemill.report.plotting.ticks import log_ticks
from tracemill.report.plotting.time_axis import COLUMNS, STRIP_PAD, TimeAxis

MOST_LABELS = 4
STOP_BAND_DB = 30
"""Frequencies at either end that lie this far under the typical one were filtered out."""


def _passed(level: Array) -> slice:
    """The rows of an image in dB that lie between a filter's stop bands, which would flatten it."""
    typical = median_of_finite(level, -np.inf)
    kept = np.flatnonzero(typical >= np.quantile(typical, 0.75, method="higher") - STOP_BAND_DB)
    return slice(kept[0], kept[-1] + 1)


def _frequency_rows(axes: Axes, frequency: Array, *, labelled: bool = True) -> None:
    """Name an image's rows, which are log-spaced, by round frequencies."""
    axes.set_ylim(-0.5, len(frequency) - 0.5)
    if labelled:
        log_ticks(axes.yaxis, frequency)
        describe(axes, y="Frequency (Hz)")
    else:
        axes.yaxis.set_visible(False)


@figure(
    "Scalogram",
    "Wavelet amplitude at each moment, and on the right over the whole session. The veiled parts "
    "lie in the cone of influence, where a segment's end or a gap distorts the estimate. Grey time "
    "is a pause or was left out.",
    needs=["mean_amplitude", "cone_of_influence"],
    uses=["events"],
)
def amplitude(scalogram: xr.Dataset, events: xr.Dataset | None = None) -> Figure:
    level = 2 * decibels(scalogram["mean_amplitude"].values)
    scalogram, level = scalogram.isel(frequency=_passed(level)), level[_passed(level)]
    frequency, mean = scalogram["frequency"].values, scalogram["mean_amplitude"].values
    cone = scalogram["cone_of_influence"].values.astype(bool)
    artists.require_values(level, "The signal has no power at these frequencies.")
    clock = TimeAxis(scalogram["time_start"].values, scalogram["time_stop"].values)
    drawing, (axes, side) = panels((6, 1), height=2.4, gap=COLOUR_BAR + 0.05, legend=True)
    limits = value_range(level if cone.all() else level[~cone], 0.005)
    image = clock.image(axes, level, limits=limits)
    veil = np.zeros((len(frequency), COLUMNS, 4), np.uint8)
    veil[clock.columns(cone.astype(np.float32)) > 0.5] = (255, 255, 255, 130)
    axes.imshow(veil, extent=image.get_extent())
    clock.apply(axes)
    _frequency_rows(axes, frequency)
    colour_bar(axes, image, f"dB re 1 {unit_text(scalogram['mean_amplitude'].attrs['units'])}")
    primary = scalogram["primary"].values.astype(bool)
    describe(axes, title=mean_title(scalogram["channel"].values[primary]), pad=STRIP_PAD)
    overall = np.sqrt(mean_of_finite(scalogram["global_amplitude"].values[primary] ** 2.0, 0))
    overall = np.where(np.isfinite(overall), overall, np.sqrt(mean_of_finite(mean**2.0, 1)))
    side.plot(overall, np.arange(len(frequency)), color=BLUE)
    side.set_xlim(0, 1.05 * value_range(overall, 0)[1])
    _frequency_rows(side, frequency, labelled=False)
    describe(side, with_unit("RMS", scalogram["mean_amplitude"]))
    legend(drawing, clock.mark_events(axes, events))
    return drawing


@figure(
    "Event-locked averages",
    "Averages over events and channels. Above, red is more power than in the baseline and blue "
    "less. Below, bright means that the phase repeats from event to event; by chance it is about "
    "1/√n.",
    needs=["event_amplitude", "phase_coherence"],
)
def events(scalogram: xr.Dataset) -> Figure:
    scalogram = scalogram.isel(frequency=_passed(2 * decibels(scalogram["mean_amplitude"].values)))
    counts = scalogram["event_count"].values.max(axis=1)
    shown = highest(counts, MOST_LABELS)
    if "event_change" in scalogram:
        power = mean_of_finite(scalogram["event_change"][shown].values, 1)
        scale = ("Power over baseline (dB)", symmetric_range(power, 0.005), SIGNED)
    else:
        power = decibels(mean_of_finite(scalogram["event_amplitude"][shown].values ** 2.0, 1))
        scale = ("Power (dB)", value_range(power), MAGNITUDE)
    artists.require_values(power, "There is no signal around the events.")
    locking = mean_of_finite(scalogram["phase_coherence"][shown].values, 1)
    locked = ("Phase coherence", (0, value_range(locking, 0)[1]), MAGNITUDE)
    drawing, cells = panels(len(shown), 2, height=1.6, gap=0.35, row_gap=0.15, right=COLOUR_BAR)
    frequency, names = scalogram["frequency"].values, scalogram["event_label"].values
    extent = artists.cell_extent(scalogram["lag"].values, np.arange(len(frequency)))
    for row, images, (label, limits, colours) in (
        (cells[: len(shown)], power, scale),
        (cells[len(shown) :], locking, locked),
    ):
        for axes, values in zip(row, images, strict=True):
            image = artists.heat(axes, values, limits, colours, extent=extent)
            artists.moment(axes, 0, INK if colours == SIGNED else "white")
            _frequency_rows(axes, frequency, labelled=axes is row[0])
        colour_bar(row[-1], image, label)
    for top, bottom, index in zip(cells, cells[len(shown) :], shown, strict=False):
        top.xaxis.set_visible(False)
        describe(top, title=f"{shortened(names[index])}, n = {counts[index]}")
        describe(bottom, "Time from the event (s)")
    return drawing


@figure(
    "Scalogram rebuilt from patches",
    "The scalogram cut into small squares, each rebuilt as the mean square plus k principal "
    "components. What survives at small k is its coarse structure; the titles give the RMS error.",
    needs=["patch_reconstruction", "patch_original"],
)
def patches(scalogram: xr.Dataset) -> Figure:
    scalogram = scalogram.isel(patch_frequency=_passed(scalogram["patch_original"].values))
    original, rebuilt = scalogram["patch_original"].values, scalogram["patch_reconstruction"].values
    artists.require_values(rebuilt, "Every patch has missing values.")
    ks, errors = scalogram["k"].values, scalogram["patch_error"].values
    titles = ["Original"] + [f"k = {k}: {rms:.1f} dB" for k, rms in zip(ks, errors, strict=True)]
    drawing, row = panels(len(titles), height=1.4, gap=0.3, right=COLOUR_BAR)
    limits = value_range(original)
    for axes, values, title in zip(row, (original, *rebuilt), titles, strict=True):
        image = artists.heat(axes, values, limits)
        _frequency_rows(axes, scalogram["patch_frequency"].values, labelled=axes is row[0])
        describe(axes, "Time bin", title=title)
    colour_bar(row[-1], image, "Power (dB)")
    return drawing
