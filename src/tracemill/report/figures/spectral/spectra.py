"""Figures of `spectra.nc` that show power."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tracemill.core.arrays import Array
from tracemill.errors import NotApplicable
from tracemill.numerics.subsample import subsample_linspace
from tracemill.report.elements import figure
from tracemill.report.formatting import hertz, percent, unit_text, with_unit
from tracemill.report.plotting import artists
from tracemill.report.plotting.channel_picks import mean_title, primary_rows
from tracemill.report.plotting.decimate import (
    decibels,
    log_thinned,
    mean_of_finite,
    stride,
    value_range,
)
from tracemill.report.plotting.panels import (
    COLOUR_BAR,
    Entry,
    colour_bar,
    describe,
    legend,
    panels,
    room_for,
)
from tracemill.report.plotting.style import (
    BLUE,
    FAINT,
    GREY,
    INK,
    ORANGE,
    PINK,
    SKY,
    class_colours,
    distinct_rows,
)
from tracemill.report.plotting.ticks import fixed_ticks, log_scale, log_ticks, name_ticks
from tracemill.report.plotting.time_axis import STRIP_PAD, TimeAxis

MOST_CURVES = 16
MOST_AVERAGED = 64
ROWS = 256


@figure(
    "Power spectra",
    "On the left, one channel's density within its confidence band, over other channels in grey: "
    "a peak that rises out of the band's width is real. On the right, each band's share of the "
    "power.",
    needs=["psd", "psd_lower", "psd_upper", "mean_psd"],
)
def density(spectra: xr.Dataset) -> Figure:
    frequency, names = spectra["frequency"].values, spectra["channel"].values
    rows = primary_rows(spectra, MOST_CURVES)
    banded = bool(spectra.sizes["band"])
    drawing, row = panels(
        (3, 2) if banded else 1,
        height=2.3,
        legend=True,
        gap=0.35 + room_for(spectra["band"].values) if banded else 0,
    )
    psd = spectra["psd"].values[rows]
    detail = names.tolist().index(spectra["detail_channel"].values[0])
    band = np.stack([spectra[name][detail].values for name in ("psd", "psd_lower", "psd_upper")])
    artists.spectrum_axes(row[0], frequency, np.vstack([psd, band[2]]))
    at, thinned = log_thinned(frequency, band)
    artists.shaded_curve(row[0], at, *thinned, colour=BLUE)
    entries: list[Entry] = [(f"{names[detail]}, {percent(spectra.attrs['confidence'])} band", BLUE)]
    if len(rows) > 1:
        artists.curves(row[0], *log_thinned(frequency, psd), FAINT, linewidths=0.5, zorder=0.5)
        row[0].plot(*log_thinned(frequency, spectra["mean_psd"].values), color=INK, linewidth=0.8)
        entries += [("mean of the good channels", INK), ("other channels", FAINT)]
    peak = f"Highest peak at {hertz(float(spectra['peak_hz']))}" if "peak_hz" in spectra else ""
    describe(row[0], y=with_unit("Density", spectra["psd"]), title=peak)
    if banded:
        _band_shares(row[1], spectra)
    legend(drawing, entries)
    return drawing


def _band_shares(axes: Axes, spectra: xr.Dataset) -> None:
    shares = 100 * spectra["relative_band_power"].values[primary_rows(spectra, MOST_AVERAGED)]
    at = np.arange(shares.shape[1])
    artists.boxes(axes, (0, np.nan_to_num(mean_of_finite(shares, 0))), (at - 0.36, at + 0.36), SKY)
    if len(shares) > 1:
        artists.dots(axes, shares.ravel(), np.tile(at, len(shares)), INK, 2.5, alpha=0.5)
    axes.set(xlim=(0, 1.05 * value_range(shares, 0)[1]), ylim=(-0.6, len(at) - 0.4))
    name_ticks(axes.yaxis, spectra["band"].values)
    describe(axes, "Share of the power (%)", "Band", "Mean, and each channel" * (len(shares) > 1))


@figure(
    "Spectra by label",
    "Each label's density within its confidence band, and its ratio to the labels' geometric mean. "
    "Frequencies at which the bands part are those that tell the labels apart.",
    needs=["label_psd"],
    uses=["events"],
)
def labels(spectra: xr.Dataset, events: xr.Dataset | None = None) -> Figure:
    rows, frequency = primary_rows(spectra, MOST_CURVES), spectra["frequency"].values
    every = class_colours(spectra["label"].values, events)
    shown = distinct_rows(every.values())
    colours = {name: every[name] for name in spectra["label"].values[shown]}
    parts = [spectra[f"label_psd{end}"][shown, rows].values for end in ("", "_lower", "_upper")]
    means = np.stack([mean_of_finite(part, 1) for part in parts], axis=1)
    drawing, row = panels(min(len(colours), 2), height=2.3, legend=True)
    artists.spectrum_axes(row[0], frequency, means[:, ::2])
    at, thinned = log_thinned(frequency, means)
    for curve, colour in zip(thinned, colours.values(), strict=True):
        artists.shaded_curve(row[0], at, *curve, colour=colour)
    title = mean_title(spectra["channel"].values[rows])
    describe(row[0], y=with_unit("Density", spectra["label_psd"]), title=title)
    if len(colours) > 1:
        level = decibels(thinned[:, 0])
        ratio = level - mean_of_finite(level, 0)
        artists.curves(row[1], at, ratio, list(colours.values()), linewidths=1.1)
        artists.level(row[1], 0)
        artists.frequency_axis(row[1], *row[0].get_xlim())
        describe(row[1], y="Ratio to the labels' mean (dB)")
    legend(drawing, list(colours.items()))
    return drawing


@figure(
    "Spectrogram",
    "Power at each moment. Horizontal stripes are steady rhythms or mains, and vertical ones are "
    "brief artefacts; the strip above shows the labels or events. Grey time is a pause or was "
    "left out.",
    needs=["spectrogram"],
    uses=["events"],
)
def spectrogram(spectra: xr.Dataset, events: xr.Dataset | None = None) -> Figure:
    if spectra.sizes["time"] < 2:
        raise NotApplicable("The recording holds only one window.")
    frequency, power = spectra["spectrogram_frequency"].values, spectra["spectrogram"][0].values
    artists.require_values(decibels(power), "The channel has no power.")
    clock = TimeAxis(spectra["time_start"].values, spectra["time_stop"].values)
    drawing, (axes,) = panels(right=COLOUR_BAR, legend=clock.has_events(events))
    level = decibels(_frequency_rows(axes, frequency, power))
    passed = decibels(power[: max(4 * len(power) // 5, 1)])
    low, high = value_range(passed, 0.02)[0], value_range(level, 0.002)[1]
    image = clock.image(axes, level, axes.get_ylim(), limits=(min(low, high - 1), high))
    clock.apply(axes)
    legend(drawing, clock.mark_events(axes, events))
    describe(axes, y="Frequency (Hz)", title=spectra["detail_channel"].values[0], pad=STRIP_PAD)
    colour_bar(axes, image, f"dB re 1 {unit_text(spectra['spectrogram'].attrs['units'])}")
    return drawing


def _frequency_rows(axes: Axes, frequency: Array, power: Array) -> Array:
    """Average `power` onto rows of pixels, log-spaced if most of it would hide low down."""
    total = np.cumsum(np.nan_to_num(mean_of_finite(power[1:], 1)))
    if len(total) < ROWS // 2 or total[len(total) // 10] < total[-1] / 2:
        firsts = np.arange(len(frequency))[stride(len(frequency), ROWS)]
        axes.set_ylim(artists.cell_extent(frequency, frequency)[2:])
    else:
        rows = np.geomspace(frequency[1], frequency[-1], ROWS)
        firsts = np.searchsorted((frequency[1:] + frequency[:-1]) / 2, rows)
        axes.set_ylim(-0.5, ROWS - 0.5)
        log_ticks(axes.yaxis, rows)
    return np.add.reduceat(power, firsts) / np.diff(firsts, append=len(power)).clip(1)[:, None]


@figure(
    "Band envelope and phase",
    "The signal in one band with its Hilbert amplitude, and its phase, which is 0 at each crest. "
    "Below: each band's amplitude over the session, and the rates at which it waxes and wanes.",
    needs=["envelope", "excerpt_filtered", "excerpt_phase"],
    uses=["events"],
)
def envelope(spectra: xr.Dataset, events: xr.Dataset | None = None) -> Figure:
    time, bands = spectra["excerpt_time"].values, spectra["envelope_band"].values[:3]
    filtered, amplitude, phase = (
        spectra[f"excerpt_{name}"].values[0, 0] for name in ("filtered", "amplitude", "phase")
    )
    artists.require_values(phase, "The channel has no signal in the band.")
    drawing, (wave, angle, over_time, rhythm) = panels(
        (3, 2), 2, height=1.45, legend=True, row_gap=0.85
    )
    wave.plot(time, filtered, color=GREY, linewidth=0.7)
    wave.plot(time, amplitude, color=INK)
    title = f"{spectra['detail_channel'].values[0]}, {bands[0]}"
    describe(wave, "Time (s)", with_unit("Amplitude", spectra["envelope"]), title)
    # A few cycles are enough to read the phase by, and its wraps are not joined.
    wraps = np.flatnonzero(np.diff(phase) < -np.pi) + 1
    last = wraps[8] if len(wraps) > 8 else len(time)
    angle.plot(*np.insert([time, phase], wraps, np.nan, axis=1), color=INK, linewidth=0.9)
    angle.set(xlim=(time[0], time[last - 1]), ylim=(-3.5, 3.5))
    fixed_ticks(angle.yaxis, [-np.pi, 0, np.pi], ["−π", "0", "π"])
    describe(angle, "Time (s)", "Phase (rad)", "The first cycles")
    colours = [INK, PINK, GREY][: len(bands)]
    entries: list[Entry] = list(zip(bands, colours, strict=True))
    clock = TimeAxis(spectra["envelope_time_start"].values, spectra["envelope_time_stop"].values)
    clock.steps(over_time, spectra["envelope"].values[: len(bands), 0], colours)
    over_time.set_ylim(bottom=0)
    clock.apply(over_time)
    describe(over_time, y=with_unit("RMS amplitude", spectra["envelope"]))
    _envelope_spectrum(rhythm, spectra, colours)
    legend(drawing, entries + clock.mark_events(over_time, events))
    return drawing


def _envelope_spectrum(axes: Axes, spectra: xr.Dataset, colours: list[str]) -> None:
    frequency = spectra["envelope_frequency"].values[1:]
    psd = spectra["envelope_psd"].values[: len(colours), 0, 1:]
    axes.set_prop_cycle(color=colours)
    axes.plot(frequency, psd.T, ".-" if len(frequency) < 30 else "-", linewidth=0.9)
    axes.set(xlim=(0, 1.02 * frequency[-1]), ylim=(0, None))
    title = "Envelope's spectrum"
    if "envelope_peak_hz" in spectra:
        title += f": peak at {hertz(float(spectra['envelope_peak_hz']))}"
    describe(axes, "Frequency (Hz)", with_unit("Density", spectra["envelope_psd"]), title)


@figure(
    "Spectra rebuilt from components",
    "The window that is least like the others, rebuilt as the mean spectrum plus k principal "
    "components. On the right, windows that the components explain badly are flagged as unusual.",
    needs=["example_reconstruction", "window_distance"],
)
def reconstruction(spectra: xr.Dataset) -> Figure:
    drawing, (left, right) = panels(2, height=1.8, legend=True)
    frequency, ks = spectra["curve_frequency"].values, spectra["k"].values
    shown = subsample_linspace(len(ks), 3)
    colours = [ORANGE, SKY, BLUE][-len(shown) :]
    left.plot(frequency, spectra["example_spectrum"].values[-1], color=INK, linewidth=1.8)
    examples = spectra["example_reconstruction"].values[shown, -1]
    artists.curves(left, frequency, examples, colours, linewidths=1, zorder=3)
    log_scale(left.xaxis)
    describe(left, "Frequency (Hz)", "Density (dB)")
    clock = TimeAxis(spectra["window_start"].values, spectra["window_stop"].values)
    flagged = artists.distances(
        right, clock.centres, spectra["window_distance"].values, spectra["window_unusual"].values
    )
    clock.apply(right)
    describe(right, y="Unexplained (dB RMS)")
    errors = spectra["reconstruction_error"].values
    rebuilt = [
        (f"k = {ks[row]}, error {errors[row]:.1f} dB", colour)
        for row, colour in zip(shown, colours, strict=True)
    ]
    legend(drawing, [("the window", INK), *rebuilt, *flagged])
    return drawing
