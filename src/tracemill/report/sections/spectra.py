"""The report on `spectra`."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from tracemill.messages import listed
from tracemill.report.elements import Headline, Section, Verdict
from tracemill.report.figures.spectral import coherence
from tracemill.report.figures.spectral import spectra as plots
from tracemill.report.formatting import duration, hertz, number, percent, pluralize
from tracemill.report.usage import FAIL_USED, with_usage

FEWEST_WINDOWS = 8
"""With fewer, the confidence band of a density is over 6 dB wide."""

REVIEW_OUTLIERS = 0.15
"""Windows that give this share of a band's power have raised it by nearly a fifth."""


def verdicts(spectra: xr.Dataset) -> Iterator[Verdict]:
    windows = int(spectra["n_windows"])
    if windows * spectra.attrs["n_tapers"] < FEWEST_WINDOWS:
        evidence = f"The spectra rest on only {pluralize(windows, 'window')}, and are noisy."
        yield Verdict("review", "Spectra", evidence)
    if float(spectra.get("largest_outlier_share", 0)) > REVIEW_OUTLIERS:
        yield Verdict("review", "Spectra", _outliers(spectra))
    primary = spectra["share_used"][spectra["primary"].values.astype(bool)]
    if "share_time_used" in spectra and primary.min() < FAIL_USED <= spectra["share_time_used"]:
        thin = listed(primary["channel"].values[primary.values < FAIL_USED])
        yield Verdict(
            "review", "Spectra", f"Under {percent(FAIL_USED)} of the time is left of {thin}."
        )


def _outliers(spectra: xr.Dataset) -> str:
    shares = spectra["outlier_share"].values * spectra["primary"].values[:, None]
    channel, band = np.unravel_index(shares.argmax(), shares.shape)
    others = int((shares.max(axis=1) > REVIEW_OUTLIERS).sum()) - 1
    return (
        f"A few windows far outside the usual range give {percent(shares.max())} of the power of "
        f"{spectra['channel'].values[channel]} in the band {spectra['band'].values[band]}, the "
        f"strongest at {number(float(spectra['outlier_time'][channel, band]))} s. "
        + f"Such windows also rule a band of {pluralize(others, 'other channel')}. " * (others > 0)
        + "If they are artefacts, mark them as bad or remove their components."
    )


def methods(spectra: xr.Dataset) -> Iterator[str]:
    attrs = spectra.attrs
    method = (
        "Welch's method with Hann"
        if attrs["method"] == "welch"
        else f"{attrs['n_tapers']} Slepian tapers on"
    )
    yield (
        f"Power spectra{' and magnitude-squared coherence' * ('coherence' in spectra)} were "
        f"estimated by {method} windows of {duration(attrs['window_s'])} with "
        f"{percent(attrs['overlap'])} overlap, and are given with {percent(attrs['confidence'])} "
        "confidence limits."
    )
    if "envelope" in spectra:
        bands = listed(spectra["envelope_band"].values)
        yield f"Amplitude and phase ({bands}) came from the Hilbert transform."


SECTION = with_usage(
    Section(
        "spectra",
        "Spectra",
        order=30,
        headlines=(
            Headline("peak_hz", "Spectral peak", hertz, notable=0.5, relative=True, unit="Hz"),
        ),
        plots=(
            plots.density,
            plots.labels,
            plots.spectrogram,
            plots.envelope,
            coherence.coherence,
            plots.reconstruction,
        ),
        verdicts=verdicts,
        methods=methods,
    )
)
