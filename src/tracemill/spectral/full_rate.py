"""Complex wavelet coefficients and analytic signals of arrays, with one value for each sample."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from tracemill.core.arrays import Array
from tracemill.core.recording import Recording, Span
from tracemill.core.variables import quantity
from tracemill.dsp.filter_bank import AnalyticFilter, FilterBank, band_pass, longest_reach
from tracemill.dsp.overlap_save import Piece, Stack, core_length, iter_stacks
from tracemill.dsp.wavelets import load_wavelet
from tracemill.errors import InputError
from tracemill.numerics.chunks import parallel_map
from tracemill.settings.steps.scalogram import DEFAULT_WAVELET


def wavelet_transform(
    values: ArrayLike,
    rate_hz: float,
    frequencies_hz: ArrayLike,
    wavelet: str = DEFAULT_WAVELET,
    *,
    padding: Literal["zeros", "mirror"] = "zeros",
    threads: int = 1,
) -> xr.DataArray:
    """Complex coefficients (frequency, time) of `values` (time,), in the unit of the values.

    Values shaped (time, channel) give (channel, frequency, time). A cos(2πft + φ) reads
    A exp(i(2πft + φ)) at frequency f. The mean is removed before `padding`, nothing is masked, and
    missing samples stay NaN. The attribute `centre` gives PyWavelets' scale as
    centre x rate_hz / frequency.
    """
    frequencies = np.atleast_1d(np.asarray(frequencies_hz, np.float64))
    if not frequencies.size or not np.all((frequencies > 0) & (frequencies < rate_hz / 2)):
        raise InputError(
            f"Give frequencies above 0 and below the Nyquist frequency of {rate_hz / 2:g} Hz."
        )
    if padding not in ("zeros", "mirror"):
        raise InputError(f"padding is 'zeros' or 'mirror', not {padding!r}.")
    mother = load_wavelet(wavelet)
    filters = [mother.at(frequency / rate_hz) for frequency in frequencies]
    zeros = longest_reach(filters) if padding == "zeros" else 0
    output = _filter_array(values, filters, zeros, threads)
    return xr.DataArray(
        output,
        {
            "frequency": quantity("frequency", frequencies, "Hz", "centre frequency"),
            "time": quantity("time", np.arange(output.shape[-1]) / rate_hz, "s", "time"),
        },
        ("channel", "frequency", "time")[-output.ndim :],
        attrs={"wavelet": mother.name, "centre": mother.centre},
    )


def hilbert_transform(
    values: ArrayLike, rate_hz: float, band_hz: tuple[float, float], *, threads: int = 1
) -> xr.Dataset:
    """The `filtered` signal in a band, and its `amplitude`, `phase` and `instantaneous_frequency`.

    `values` shaped (time,) or (time, channel) give variables shaped (time,) or (channel, time).
    """
    low_hz, high_hz = band_hz
    if not 0 <= low_hz < min(high_hz, rate_hz / 2):
        raise InputError(
            f"Give the band as (low, high), starting below Nyquist at {rate_hz / 2:g} Hz."
        )
    filters = [band_pass(low_hz / rate_hz, high_hz / rate_hz)]
    analytic = _filter_array(values, filters, 0, threads)[..., 0, :]
    time = quantity("time", np.arange(analytic.shape[-1]) / rate_hz, "s", "time")
    dims = ("channel", "time")[-analytic.ndim :]
    return xr.Dataset(describe_analytic(analytic, dims, rate_hz, "as given"), {"time": time})


def describe_analytic(
    analytic: NDArray[np.complex64], dims: Sequence[str], rate_hz: float, unit: str
) -> dict[str, xr.Variable]:
    """The real variables that describe an analytic signal shaped (..., time)."""
    amplitude = np.abs(analytic)
    phase = np.where(amplitude > 0, np.angle(analytic), np.nan)
    turns = np.diff(phase) / np.float32(2 * np.pi)
    # The band lies between 0 and Nyquist, so a step is nearest to a quarter of a turn.
    turns -= np.rint(turns - 0.25)
    turns = np.concatenate([turns[..., :1], turns, turns[..., -1:]], axis=-1)
    frequency = (turns[..., 1:] + turns[..., :-1]) * np.float32(rate_hz / 2)
    return {
        "filtered": quantity(dims, analytic.real, unit, "signal in the band"),
        "amplitude": quantity(dims, amplitude, unit, "Hilbert amplitude"),
        "phase": quantity(dims, phase, "rad", "Hilbert phase, 0 at a crest"),
        "instantaneous_frequency": quantity(dims, frequency, "Hz", "instantaneous frequency"),
    }


def filter_span(
    recording: Recording,
    filters: Sequence[AnalyticFilter],
    wanted: Span,
    within: Span,
    threads: int = 1,
) -> NDArray[np.complex64]:
    """The filters' output (channel, filter, time) over `wanted`, using only samples `within`."""
    core = core_length([wanted], longest_reach(filters))
    bank = FilterBank(filters, core)
    pieces = [Piece(start, within) for start in range(wanted.start, wanted.stop, core)]
    output = np.empty((len(recording.channels), len(filters), len(pieces), core), np.complex64)

    def work(stack: Stack) -> None:
        rows, missing = stack.rows()
        for number, target in enumerate(output[stack.channels, :, stack.which]):
            bank.fill(rows[number], target)
            if missing is not None:
                target[:, missing[number]] = np.nan

    for _ in parallel_map(work, iter_stacks(recording, pieces, core, bank.margin), threads):
        pass
    return output.reshape(*output.shape[:2], -1)[..., : wanted.stop - wanted.start]


def _filter_array(
    values: ArrayLike, filters: Sequence[AnalyticFilter], zeros: int, threads: int
) -> NDArray[np.complex64]:
    given: Array = np.asarray(values)
    if given.ndim not in (1, 2) or len(given) < 2 or np.iscomplexobj(given):
        raise InputError(
            f"Give real values shaped (time,) or (time, channel), two samples or more, "
            f"not {given.dtype} shaped {given.shape}."
        )
    columns = given.reshape(len(given), -1)
    known = np.isfinite(columns)
    mean = columns.sum(axis=0, dtype=np.float64, where=known) / np.maximum(known.sum(axis=0), 1)
    padded = np.zeros((len(given) + 2 * zeros, columns.shape[1]), np.float32)
    wanted = Span(0, zeros, zeros + len(given))
    np.subtract(columns, mean, out=padded[wanted.start : wanted.stop], casting="unsafe")
    recording = Recording.from_arrays(padded, 1.0)
    output = filter_span(recording, filters, wanted, recording.spans()[0], threads)
    return output[0] if given.ndim == 1 else output
