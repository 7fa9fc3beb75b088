"""The report on `spectra`."""

from collections.abc import Iterator

import xarray as xr

from tracemill.messages import listed
from tracemill.report.elements import Headline, Section, Verdict
from tracemill.report.figures.spectral import coherence
from tracemill.report.figures.spectral import spectra as plots
from tracemill.report.formatting import duration, hertz, percent, pluralize

FEWEST_WINDOWS = 8
"""With fewer, the confidence band of a density is over 6 dB wide."""


def verdicts(spectra: xr.Dataset) -> Iterator[Verdict]:
    windows = int(spectra["n_windows"])
    if windows * spectra.attrs["n_tapers"] < FEWEST_WINDOWS:
        evidence = f"The spectra rest on only {pluralize(windows, 'window')}, and are noisy."
        yield Verdict("review", "Spectra", evidence)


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


SECTION = Section(
    "spectra",
    "Spectra",
    order=30,
    headlines=(Headline("peak_hz", "Spectral peak", hertz, notable=0.5, relative=True, unit="Hz"),),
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
