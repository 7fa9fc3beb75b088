"""The spectrum of each class of segment or event."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tracemill.core.arrays import Indices
from tracemill.core.epochs import Epochs
from tracemill.core.recording import Recording
from tracemill.core.usage import epochs_used
from tracemill.core.variables import quantity, squared, text
from tracemill.errors import NotApplicable
from tracemill.settings.steps.spectra import SpectraSettings
from tracemill.signal.reject_epochs import acceptable
from tracemill.signal.valid_time import own_touches, unexcluded
from tracemill.spectral.bands import Bands, band_power
from tracemill.spectral.psd.welch import average_spectra
from tracemill.spectral.psd_estimators import Estimator
from tracemill.spectral.windows import MIN_SAMPLES, cut_windows, window_counts

MAX_LABELS = 64
"""More labels than this are free-text annotations rather than classes."""

MIN_WINDOW_SHARE = 1 / 16
"""Intervals shorter than this share of the window are markers, with no spectrum worth comparing."""


def commonest(labels: Iterable[str], at_most: int) -> tuple[list[str], str]:
    """The commonest labels, in alphabetical order, and a note if any were left out."""
    counts = Counter(map(str, labels))
    note = f"Results by label cover the {at_most} commonest of {len(counts)} labels."
    kept = sorted(label for label, _ in counts.most_common(at_most))
    return kept, note if len(kept) < len(counts) else ""


def label_spectra(
    recording: Recording,
    events: xr.Dataset | None,
    settings: SpectraSettings,
    n_fft: int,
    bands: Bands,
    threads: int,
) -> xr.Dataset:
    """Density by label, from windows that start with each epoch and stay inside it.

    If a label's epochs are shorter than `n_fft`, every label gets that shorter window, padded
    with zeros: all then have the same resolution, on the frequencies of the overall spectrum.
    """
    if events is None or not len(epochs := Epochs.of(events).labelled()):
        raise NotApplicable("No segment has a label, and no event has a duration or a window.")
    names, note = commonest(epochs.condition, MAX_LABELS)
    epochs = epochs[np.isin(epochs.condition, names)]
    shortest = max(MIN_SAMPLES, MIN_WINDOW_SHARE * n_fft)
    if settings.method == "multitaper":
        shortest = max(shortest, 2 * settings.time_bandwidth + 1)
    owner, parts = _parts(unexcluded(recording), epochs, n_fft, min(shortest, n_fft))
    if not (names := [name for name in names if name in epochs.condition[owner]]):
        raise NotApplicable("The labelled intervals are too short for a spectrum.")
    lengths = (np.diff(parts[epochs.condition[owner] == name, 1:]) for name in names)
    length = min(n_fft, *(int(np.quantile(each, 0.25, method="lower")) for each in lengths))
    offered = owner, window_counts(parts, length, settings.overlap)

    owner, parts = _parts(recording, epochs, n_fft, length)
    kept = (acceptable(epochs, recording) & np.isin(epochs.condition, names))[owner]
    owner, parts = owner[kept], parts[kept]
    times_s = cut_windows(parts, length, settings.overlap).times_s(recording)
    rows = np.repeat(owner, window_counts(parts, length, settings.overlap))
    usage = epochs_used(
        epochs, offered, (rows, ~own_touches(recording, *times_s)[recording.primary])
    )
    if not len(parts):
        return xr.Dataset(usage, attrs={"skipped_labels": "Every labelled interval is left out."})
    spans = {name: parts[epochs.condition[owner] == name] for name in names}
    spans = {name: within for name, within in spans.items() if len(within)}
    estimator = Estimator.from_settings(settings, length, n_fft, recording.rate_hz)
    result = _densities(recording, spans, estimator, settings, bands, threads)
    return result.assign(usage).assign_attrs(label_window_s=length / recording.rate_hz, notes=note)


def _parts(
    recording: Recording, epochs: Epochs, n_fft: int, shortest: float
) -> tuple[Indices, NDArray[np.int64]]:
    """The settled parts of the epochs that have `shortest` samples, and whose each is."""
    owner, parts = recording.spans_within(*epochs.extents_s(), recording.settled_spans(n_fft))
    long = parts[:, 2] - parts[:, 1] >= shortest
    return owner[long], parts[long]


def _densities(
    recording: Recording,
    spans: Mapping[str, NDArray[np.int64]],
    estimator: Estimator,
    settings: SpectraSettings,
    bands: Bands,
    threads: int,
) -> xr.Dataset:
    densities, counts, independent, n_fft = [], [], [], estimator.n_fft
    for within in spans.values():
        windows = cut_windows(within, estimator.tapers.shape[1], settings.overlap)
        density, used = average_spectra(recording, windows, estimator, threads)
        densities.append(density.astype(np.float32))
        counts.append(used)
        independent.append(estimator.independent(windows, used))
    psd = np.stack(densities)
    lower, upper = estimator.confidence_band(psd, np.stack(independent), settings.confidence)
    power = band_power(psd, bands.bins(recording.rate_hz, n_fft), recording.rate_hz / n_fft)
    dims, unit = ("label", "channel", "frequency"), squared(recording.unit)
    return xr.Dataset(
        {
            "label_psd": quantity(dims, psd, f"{unit}/Hz", "density of each label"),
            "label_psd_lower": quantity(dims, lower, f"{unit}/Hz", "lower confidence limit"),
            "label_psd_upper": quantity(dims, upper, f"{unit}/Hz", "upper confidence limit"),
            "label_band_power": quantity((*dims[:2], "band"), power, unit, "power in the band"),
            "label_windows": quantity(dims[:2], counts, "1", "windows averaged"),
        },
        {"label": text("label", list(spans), "class")},
    )
