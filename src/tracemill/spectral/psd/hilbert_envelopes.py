"""Hilbert amplitude and frequency in chosen bands against time, and the envelope's own spectrum."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from tracemill.core.arrays import Array, Floats
from tracemill.core.intervals import Intervals
from tracemill.core.recording import Recording, Span
from tracemill.core.variables import metric, quantity, squared
from tracemill.dsp.filter_bank import AnalyticFilter, FilterBank, band_pass, longest_reach
from tracemill.dsp.overlap_save import Stack, core_length, cut_pieces, iter_stacks
from tracemill.dsp.periodogram import hann, welch_sum
from tracemill.errors import InputError, NotApplicable
from tracemill.numerics.chunks import parallel_map
from tracemill.numerics.time_bins import mean_of
from tracemill.signal.valid_time import unexcluded
from tracemill.spectral.bands import Bands, named_bands
from tracemill.spectral.full_rate import describe_analytic, filter_span
from tracemill.spectral.power_bins import CellBins, bin_length, cell_shares
from tracemill.spectral.psd.peaks import peak_frequency
from tracemill.spectral.windows import MIN_SAMPLES

LOWEST_CENTRE_BIN = 16
"""With no peak, the default band lies high enough for its envelope to have a spectrum."""

TIME_BINS = 1024
PIECE_WINDOWS = 8
"""The envelope's windows do not cross pieces, so a piece holds many."""

EXCERPT_CYCLES = 20
EXCERPT_SAMPLES = 4096
"""The excerpt at the full rate shows this many cycles of the slowest band, in bounded size."""

DIMS = ("envelope_band", "detail_channel")


def envelope_bands(
    choice: Mapping[str, tuple[float, float]] | None, spectra: xr.Dataset, rate_hz: float
) -> Bands:
    """The chosen bands, else the octave around the peak, else the octave with the most power."""
    if choice:
        if not len(bands := named_bands(choice, rate_hz)):
            raise InputError(
                f"spectra.envelope_bands: every band lies above the Nyquist frequency of "
                f"{rate_hz / 2:g} Hz. Choose lower ones."
            )
        return bands
    frequency_hz, psd = spectra["frequency"].values, spectra["mean_psd"].values
    if not psd.any():
        raise NotApplicable("The signal is flat.")
    if "peak_hz" in spectra:
        centre_hz = float(spectra["peak_hz"])
    else:
        below = np.cumsum(psd)
        lowest = min(LOWEST_CENTRE_BIN, len(psd) // 2)
        low, high = (np.interp(frequency_hz * 2**step, frequency_hz, below) for step in (-0.5, 0.5))
        centre_hz = frequency_hz[lowest + np.argmax((high - low)[lowest:])]
    # Rounded edges keep the band the same when rounding moves the peak by a hair.
    edges_hz = (centre_hz / 2**0.5, min(centre_hz * 2**0.5, rate_hz / 2))
    low_hz, high_hz = (float(f"{edge:.3g}") for edge in edges_hz)
    return named_bands({f"{low_hz:g}-{high_hz:g} Hz": (low_hz, high_hz)}, rate_hz)


def band_envelopes(recording: Recording, bands: Bands, window: int, threads: int) -> xr.Dataset:
    """Envelopes of every channel given. `window` is the Welch window's length in samples."""
    rate_hz = recording.rate_hz
    edges = zip(bands.low_hz / rate_hz, bands.high_hz / rate_hz, strict=True)
    filters = [band_pass(low, high) for low, high in edges]
    settled = unexcluded(recording).settled_spans(window)
    spans = [span for span in settled if span.stop - span.start >= window]
    longest_s = max(span.stop - span.start for span in spans) / rate_hz
    if (narrowest_hz := np.min(bands.high_hz - bands.low_hz)) * longest_s < 1:
        raise NotApplicable(
            f"Segments of {longest_s:g} s cannot resolve a band {narrowest_hz:.3g} Hz wide."
        )
    grid = CellBins(recording, spans, bin_length(spans, TIME_BINS), 2 * TIME_BINS)
    core = core_length(spans, longest_reach(filters), grid.cell, PIECE_WINDOWS * window)
    core = max(core, -(-window // grid.cell) * grid.cell)
    measure = _Measure(FilterBank(filters, core), grid, hann(window), rate_hz)

    shape = (len(bands), len(recording.channels))
    moments = np.zeros((3, *shape, len(grid.bins)), np.complex128)
    psd, used = np.zeros((*shape, window // 2 + 1)), np.zeros((*shape, 1))
    stacks = iter_stacks(recording, cut_pieces(spans, core), core, measure.bank.margin)
    for channels, bins, sums, density, count in parallel_map(measure, stacks, threads):
        moments[:, :, channels, bins] += sums
        psd[:, channels] += density
        used[:, channels] += count

    return xr.Dataset(
        {
            **_time_course(recording, *moments),
            **_spectrum(recording, bands, mean_of(psd, used), used[..., 0], rate_hz / window),
            **_excerpt(recording, filters, spans),
        },
        bands.coordinates(DIMS[0]) | grid.bins.coordinates("envelope_time"),
    )


@dataclass(frozen=True, eq=False)
class _Measure:
    """One stack's sums of weight, power and rotation in each bin, and of envelope periodograms."""

    bank: FilterBank
    grid: CellBins
    taper: Floats
    rate_hz: float

    def __call__(self, stack: Stack) -> tuple[slice, slice, Array, Array, Array]:
        rows, missing = stack.rows()
        shape = (self.bank.size, *rows.shape[:2], stack.core)
        analytic = np.empty(shape, np.complex64)
        self.bank.fill(rows.reshape(-1, rows.shape[2]), analytic.reshape(shape[0], -1, stack.core))
        cell = self.grid.cell
        shares = cell_shares(stack, missing, cell)
        cells = analytic.reshape(*shape[:2], -1, cell)
        power = np.vecdot(cells, cells) / cell
        if cell > 1:
            rotation = np.vecdot(cells[..., :-1], cells[..., 1:])
        else:
            turned = analytic[..., 1:] * analytic[..., :-1].conj()
            rotation = np.concatenate([turned, turned[..., -1:]], axis=-1).reshape(power.shape)
        bins, sums = self.grid.sums(
            stack, np.stack([np.ones_like(power), power, rotation]) * shares
        )

        amplitude = np.abs(analytic)
        if missing is not None:
            amplitude[:, missing] = np.nan
        for piece, length in enumerate(stack.lengths()):
            amplitude[:, :, piece, length:] = np.nan
        columns = amplitude.reshape(-1, stack.core).T
        density, count = welch_sum(columns, self.rate_hz, self.taper, len(self.taper) // 2)
        density, count = (each.reshape(*shape[:3], -1).sum(axis=2) for each in (density, count))
        return stack.channels, bins, sums, density, count


def _time_course(
    recording: Recording, weight: Array, power: Array, rotation: Array
) -> dict[str, xr.Variable]:
    amplitude = np.sqrt(mean_of(power.real, weight.real)).astype(np.float32)
    turns = np.where(amplitude > 0, np.abs(np.angle(rotation)) / (2 * np.pi), np.nan)
    frequency_hz = (turns * recording.rate_hz).astype(np.float32)
    dims = (*DIMS, "envelope_time")
    return {
        "envelope": quantity(dims, amplitude, recording.unit, "RMS of the Hilbert amplitude"),
        "envelope_mean_frequency": quantity(dims, frequency_hz, "Hz", "power-weighted frequency"),
    }


def _spectrum(
    recording: Recording, bands: Bands, psd: Array, used: Array, width_hz: float
) -> dict[str, xr.Variable]:
    """The envelope's spectrum up to the widest band's width: it cannot vary faster than that."""
    kept = int(np.max(bands.high_hz - bands.low_hz) / width_hz) + 2
    peaks = np.stack(
        [
            peak_frequency(density[:, : int((high - low) / width_hz) + 2], width_hz, count)
            for density, count, low, high in zip(
                psd, used, bands.low_hz, bands.high_hz, strict=True
            )
        ]
    )
    psd = psd[..., :kept].astype(np.float32)
    dims, unit = (*DIMS, "envelope_frequency"), f"{squared(recording.unit)}/Hz"
    variables = {
        "envelope_psd": quantity(dims, psd, unit, "density of the Hilbert amplitude"),
        "envelope_peak_frequency": quantity(DIMS, peaks, "Hz", "its highest peak, if any"),
    }
    if np.isfinite(peaks[0, 0]):
        meaning = "highest peak of the envelope's spectrum, in the first band and detail channel"
        variables["envelope_peak_hz"] = metric(float(peaks[0, 0]), "Hz", meaning)
    frequency = quantity(dims[2], np.arange(psd.shape[-1]) * width_hz, "Hz", "frequency")
    return variables | {dims[2]: frequency}


def _excerpt(
    recording: Recording, filters: Sequence[AnalyticFilter], spans: Sequence[Span]
) -> dict[str, xr.Variable]:
    """The middle of the longest stretch that is valid, if possible in every channel."""
    own = Intervals.union(channel.excluded for channel in recording.channels)
    shared = replace(recording, excluded=recording.excluded | own).valid_spans(spans)
    roomy = [span for span in shared if span.stop - span.start >= MIN_SAMPLES]
    span = max(roomy or spans, key=lambda span: span.stop - span.start)
    slowest = min((each.low + each.high) / 2 for each in filters)
    length = min(round(EXCERPT_CYCLES / slowest), EXCERPT_SAMPLES, span.stop - span.start)
    start = (span.start + span.stop - length) // 2
    analytic = filter_span(recording, filters, Span(span.segment, start, start + length), span)
    dims = (*DIMS, "excerpt_time")
    described = describe_analytic(analytic.swapaxes(0, 1), dims, recording.rate_hz, recording.unit)
    signal = recording.segments[span.segment].read(start, start + length).T
    described["signal"] = quantity(dims[1:], signal, recording.unit, "signal before the band-pass")
    time_s = recording.time_s(span.segment, np.arange(start, start + length))
    described["time"] = quantity(dims[2], time_s, "s", "time")
    return {f"excerpt_{name}": variable for name, variable in described.items()}
