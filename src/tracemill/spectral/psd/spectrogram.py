"""Spectra against time, and the windows whose spectrum is unlike the others."""

import numpy as np
import xarray as xr

from tracemill.components.reconstruction import reconstruct_curves
from tracemill.core.arrays import Array, Floats32, Indices
from tracemill.core.recording import Recording
from tracemill.core.variables import metric, quantity, squared
from tracemill.errors import NotApplicable
from tracemill.numerics.subsample import run_means
from tracemill.numerics.time_bins import group_in_time, mean_of, sum_runs
from tracemill.spectral.psd_estimators import Estimator
from tracemill.spectral.windows import Windows

SPECTROGRAM_SHAPE = (513, 400)
"""Frequencies and times kept at most: about the pixels of a figure."""

MAX_CURVES = 20_000
"""Beyond so many windows (5 hours at the usual length), neighbours share one curve."""

CURVE_POINTS = 48
CURVE_MIN_BINS = 3
"""The log of fewer averaged bins has a long lower tail, which would pass for unusual windows."""

COMPONENTS = (1, 2, 3, 5)
"""The last spans the subspace; many more would take in the unusual windows themselves."""

MIN_CURVES = 4 * COMPONENTS[-1]


class TimeCourse:
    """Densities of `n_rows` channels, averaged in time bins and between frequency `edges`."""

    def __init__(
        self,
        recording: Recording,
        windows: Windows,
        estimator: Estimator,
        n_rows: int,
        edges: Indices,
        at_most: int,
    ) -> None:
        self.edges = edges
        self.unit = f"{squared(recording.unit)}/Hz"
        start_s, stop_s = windows.times_s(recording)
        # A bin ends at excluded time that is as long as one, so that figures show the hole.
        apart = start_s[1:] - stop_s[:-1] > recording.duration_s / at_most
        stretch = windows.segment + np.append(0, np.cumsum(apart))
        self.bins = group_in_time(stretch, start_s, stop_s, at_most)
        self.frequency_hz = self._narrowed(estimator.frequency_hz)
        self.total = np.zeros((n_rows, len(self.bins), len(edges) - 1), np.float32)
        self.count = np.zeros((n_rows, len(self.bins), 1), np.int64)

    def add(self, rows: slice, density: Floats32) -> None:
        """Take `density` (channel, window, frequency) of the windows numbered `rows`."""
        density = self._narrowed(density)
        present = np.isfinite(density[..., :1])
        index = self.bins.index[rows]
        bins = slice(index[0], index[-1] + 1)
        self.total[:, bins] += sum_runs(np.where(present, density, 0), index, axis=1)
        self.count[:, bins] += sum_runs(present.astype(np.int64), index, axis=1)

    def _narrowed(self, values: Array) -> Array:
        return values if len(self.edges) > values.shape[-1] else run_means(values, self.edges[:-1])


class Spectrogram(TimeCourse):
    """The spectrogram of a few channels."""

    def __init__(self, recording: Recording, windows: Windows, estimator: Estimator, n_rows: int):
        count = len(estimator.scale)
        edges = np.append(np.arange(0, count, -(-count // SPECTROGRAM_SHAPE[0])), count)
        super().__init__(recording, windows, estimator, n_rows, edges, SPECTROGRAM_SHAPE[1])

    def result(self) -> xr.Dataset:
        dims = ("detail_channel", "spectrogram_frequency", "time")
        density = mean_of(self.total, self.count).swapaxes(1, 2)
        return xr.Dataset(
            {"spectrogram": quantity(dims, density, self.unit, "density in each time bin")},
            {
                dims[1]: quantity(dims[1], self.frequency_hz, "Hz", "frequency"),
                **self.bins.coordinates(),
            },
        )


class WindowSpectra(TimeCourse):
    """Each window's spectrum, in dB on log-spaced frequencies, as a curve for PCA."""

    def __init__(self, recording: Recording, windows: Windows, estimator: Estimator):
        count = len(estimator.scale)
        edges = [1]
        for edge in np.rint(np.geomspace(1, count, CURVE_POINTS)).astype(int):
            if edges[-1] + CURVE_MIN_BINS <= edge <= count - CURVE_MIN_BINS:
                edges.append(edge)
        super().__init__(recording, windows, estimator, 1, np.array([*edges, count]), MAX_CURVES)

    def result(self) -> xr.Dataset:
        """The error against k, each window's distance from the subspace, and two examples."""
        with np.errstate(divide="ignore"):
            curves = 10 * np.log10(mean_of(self.total, self.count)[0])
        ks = [k for k in COMPONENTS if k < curves.shape[1]]
        if np.isfinite(curves).all(axis=1).sum() < MIN_CURVES or not ks:
            raise NotApplicable("There are too few windows or frequencies to tell what is usual.")
        fit = reconstruct_curves(curves, ks, unit="dB")
        distance = fit["distance"].values
        ranked = np.argsort(distance)[: np.isfinite(distance).sum()]
        examples = ranked[[len(ranked) // 2, -1]]
        fit = fit.rename(curve="window", point="curve_frequency")
        shown = fit["reconstruction"].isel(window=examples).rename(window="example")
        dims = ("example", "curve_frequency")
        return xr.Dataset(
            {
                **{
                    f"reconstruction_{name}": fit[name]
                    for name in ("mean", "axes", "scores", "explained", "error", "relative_error")
                },
                "reconstruction_compression": fit["compression"],
                "example_spectrum": quantity(dims, curves[examples], "dB", f"re 1 {self.unit}"),
                "example_reconstruction": shown,
                "window_distance": fit["distance"],
                "window_unusual": fit["unusual"],
                "n_unusual_windows": metric(int(fit["unusual"].sum()), "1", "unusual windows"),
            },
            {
                "example": ["typical", "farthest"],
                "example_window": quantity("example", examples, "1", "index of the window"),
                dims[1]: quantity(dims[1], self.frequency_hz, "Hz", "frequency"),
                "window_start": quantity("window", self.bins.start_s, "s", "start of the window"),
                "window_stop": quantity("window", self.bins.stop_s, "s", "end of the window"),
            },
        )
