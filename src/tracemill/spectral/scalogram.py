"""Wavelet amplitude in time bins, with its cone of influence and its event-locked averages."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr

from tracemill.components.reconstruction import reconstruct_patches
from tracemill.core.arrays import Array, Floats, Floats32, Mask
from tracemill.core.intervals import Intervals
from tracemill.core.recording import Recording, Span
from tracemill.core.results import assemble
from tracemill.core.usage import time_used, too_little_left
from tracemill.core.variables import metric, quantity
from tracemill.dsp.filter_bank import AnalyticFilter, FilterBank, longest_reach
from tracemill.dsp.overlap_save import STACK_VALUES, Stack, core_length, cut_pieces, iter_stacks
from tracemill.dsp.wavelets import Wavelet, load_wavelet
from tracemill.errors import InputError, NotApplicable
from tracemill.numerics.blas_threads import one_blas_thread
from tracemill.numerics.chunks import parallel_map
from tracemill.numerics.subsample import run_means, usual_length
from tracemill.numerics.time_bins import mean_of
from tracemill.settings.steps.scalogram import ScalogramSettings
from tracemill.signal.valid_time import for_analysis, span_times_s, unexcluded
from tracemill.spectral.channel_picks import channel_coordinates
from tracemill.spectral.ersp_itc import event_locked
from tracemill.spectral.power_bins import CellBins, bin_length, cell_shares
from tracemill.spectral.windows import SETTLED_SAMPLES

TOP_SHARE = 0.8
"""The default highest frequency as a share of Nyquist: where the anti-alias filter ends."""

DEFAULT_OCTAVES = (6, 9)
USUAL_START_HZ = 0.5
"""By default the frequencies go down to where EEG usually starts, within so many octaves."""

CLEAR_SHARE = 0.25
"""By default, at least this share of a typical segment is outside the cone at every frequency."""

SIGNAL_SHARE = 1 / 4
DEFAULT_VALUES = (1 << 19, 1 << 22)
DEFAULT_BINS = (128, 2048)
"""By default the result is this share of the signal's size, within these values and bins."""

MAX_VALUES = 1 << 28
"""A result beyond 1 GB is a slip in the settings, and would exhaust the job's memory."""

PATCH_COLUMNS = 720
"""The image that is cut into patches is narrowed to at most this many columns."""


@one_blas_thread()
def compute_scalogram(
    recording: Recording,
    settings: ScalogramSettings | None = None,
    events: xr.Dataset | None = None,
    *,
    threads: int = 1,
) -> xr.Dataset:
    """`amplitude(channel, frequency, time)`: the RMS of the wavelet's modulus in each time bin.

    A sine of amplitude A reads A at its own frequency.
    """
    settings, recording = settings or ScalogramSettings(), for_analysis(recording, events)
    rate_hz = recording.rate_hz
    settled = unexcluded(recording).settled_spans(SETTLED_SAMPLES)
    spans = [span for span in settled if span.stop > span.start]
    if not spans:
        raise NotApplicable("The recording has no samples.")
    wavelet = load_wavelet(settings.wavelet)
    frequency_hz = _frequencies(settings, wavelet, spans, rate_hz)
    filters = [wavelet.at(frequency / rate_hz) for frequency in frequency_hz]
    grid = _time_bins(recording, settings, spans, len(filters))

    energy, weight = _binned_energy(recording, filters, spans, grid, threads)
    if not weight.any():
        raise too_little_left("every sample is missing or excluded")
    e_folding_s = wavelet.e_folding / frequency_hz
    cone = np.stack([grid.near_ends(distance) for distance in e_folding_s * rate_hz])
    cone |= _near_gaps(recording.excluded, grid, e_folding_s)
    overall = _outside_cone(recording, energy, weight, cone, grid, e_folding_s)
    offered = Intervals.of(*span_times_s(recording, np.array(spans)))
    valid = offered - recording.excluded
    used_s = [
        (valid - recording.channels[index].excluded).duration_s for index in recording.primary
    ]
    primary = np.isin(np.arange(len(energy)), recording.primary).astype(np.float32)
    mean = np.sqrt(mean_of(np.tensordot(primary, energy, 1), primary @ weight))
    amplitude = np.sqrt(mean_of(energy, weight[:, None]), out=energy)

    dims, unit = ("channel", "frequency", "time"), recording.unit
    core = xr.Dataset(
        {
            "amplitude": quantity(dims, amplitude, unit, "RMS of the wavelet's modulus"),
            "mean_amplitude": quantity(dims[1:], mean, unit, "RMS over the primary channels"),
            "global_amplitude": quantity(dims[:2], overall, unit, "RMS outside the cone"),
            "cone_of_influence": quantity(
                dims[1:], cone, "1", "bin is affected by a segment's end or by excluded time"
            ),
            "e_folding": quantity("frequency", e_folding_s, "s", "width of the cone of influence"),
            "n_frequencies": metric(len(filters), "1", "number of frequencies"),
            "bin_s": metric(grid.length / rate_hz, "s", "length of a time bin"),
            **time_used(offered.duration_s, used_s),
        },
        {
            "frequency": quantity("frequency", frequency_hz, "Hz", "centre frequency"),
            **channel_coordinates(recording),
            **grid.bins.coordinates(),
        },
        {"wavelet": wavelet.name, "bin_s": grid.length / rate_hz, "rate_hz": rate_hz},
    )
    parts = {
        "events": partial(event_locked, recording, events, settings, filters, threads),
        "patches": partial(_patches, core),
    }
    return assemble(core, parts)


def _frequencies(
    settings: ScalogramSettings, wavelet: Wavelet, spans: Sequence[Span], rate_hz: float
) -> Floats:
    """Log-spaced frequencies. With no end given they are powers of 2^(1 / per_octave) Hz."""
    nyquist_hz = rate_hz / 2
    for name, given_hz in (("start_hz", settings.start_hz), ("stop_hz", settings.stop_hz)):
        if given_hz and given_hz >= nyquist_hz:
            raise InputError(
                f"scalogram.{name}: {given_hz:g} Hz is at or above the Nyquist frequency of "
                f"{nyquist_hz:g} Hz. Lower it, to {TOP_SHARE * nyquist_hz:g} for example."
            )
    longest_s = max(span.stop - span.start for span in spans) / rate_hz
    if settings.start_hz and settings.start_hz * longest_s < 0.1:
        raise InputError(
            f"scalogram.start_hz: the longest segment, {longest_s:g} s, is not a tenth of a "
            f"cycle at {settings.start_hz:g} Hz. Raise it."
        )
    typical_s = usual_length(spans) / rate_hz
    stop_hz = settings.stop_hz or max(TOP_SHARE * nyquist_hz, settings.start_hz or 0)
    fitting_hz = 2 * wavelet.e_folding / ((1 - CLEAR_SHARE) * typical_s)
    usual_hz = stop_hz / 2 ** np.clip(np.log2(stop_hz / USUAL_START_HZ), *DEFAULT_OCTAVES)
    start_hz = settings.start_hz or max(usual_hz, fitting_hz)
    first, last = np.log2([start_hz, stop_hz]) * settings.per_octave
    if settings.start_hz and settings.stop_hz:
        return np.geomspace(start_hz, stop_hz, int(np.ceil(last - first - 1e-9)) + 1)
    anchor = first if settings.start_hz else last if settings.stop_hz else 0.0
    steps = np.arange(np.ceil(first - anchor - 1e-9), np.floor(last - anchor + 1e-9) + 1)
    if not len(steps):
        raise NotApplicable(f"Segments of {typical_s:g} s are too short for a wavelet.")
    return (settings.start_hz or settings.stop_hz or 1) * 2 ** (steps / settings.per_octave)


def _time_bins(
    recording: Recording, settings: ScalogramSettings, spans: Sequence[Span], n_frequencies: int
) -> CellBins:
    n_rows = len(recording.channels) * n_frequencies
    if settings.bin_s:
        longest = max(span.stop - span.start for span in spans)
        length = min(max(round(settings.bin_s * recording.rate_hz), 1), longest)
        if (values := n_rows * (recording.n_samples // length + len(spans))) > MAX_VALUES:
            raise InputError(
                f"scalogram.bin_s: {settings.bin_s:g} s would give {values * 4e-9:.1f} GB. "
                "Lengthen it, or ask for fewer frequencies."
            )
        return CellBins(recording, spans, length)
    values = np.clip(SIGNAL_SHARE * recording.n_samples * len(recording.channels), *DEFAULT_VALUES)
    count = int(np.clip(values // n_rows, *DEFAULT_BINS))
    return CellBins(recording, spans, bin_length(spans, count), count * 3 // 2)


def _binned_energy(
    recording: Recording,
    filters: Sequence[AnalyticFilter],
    spans: Sequence[Span],
    grid: CellBins,
    threads: int,
) -> tuple[Floats32, Floats32]:
    """Summed power (channel, frequency, bin), and the cells (channel, bin) that went into it."""
    core = core_length(spans, longest_reach(filters), grid.cell)
    bank = FilterBank(filters, core, grid.cell, grid.length // grid.cell)

    def work(stack: Stack) -> tuple[slice, slice, Array, Array]:
        rows, missing = stack.rows()
        shares = cell_shares(stack, missing, grid.cell)
        power = bank.power(rows.reshape(-1, rows.shape[2])).reshape(-1, *shares.shape)
        power *= shares
        bins, sums = grid.sums(stack, power)
        return stack.channels, bins, sums.swapaxes(0, 1), grid.sums(stack, shares)[1]

    energy = np.zeros((len(recording.channels), len(filters), len(grid.bins)), np.float32)
    weight = np.zeros((len(energy), len(grid.bins)), np.float32)
    # With short cells the output outgrows the input, so less is taken at once.
    size = min(STACK_VALUES, 4 * STACK_VALUES * grid.cell // len(filters))
    stacks = iter_stacks(recording, cut_pieces(spans, core), core, bank.margin, size)
    for channels, bins, sums, cells in parallel_map(work, stacks, threads):
        energy[channels, :, bins] += sums
        weight[channels, bins] += cells
    return energy, weight


def _near_gaps(gaps: Intervals, grid: CellBins, e_folding_s: Floats) -> Mask:
    """Which bins (frequency, time) have most of their valid time in the cone of a gap.

    A gap disturbs a wavelet that is much longer very little, so its cone is no wider than itself.
    """
    near = np.zeros((len(e_folding_s), len(grid.bins)), bool)
    if gaps:
        ends_s = grid.bins.start_s, grid.bins.stop_s
        lost_s = gaps.overlap_s(*ends_s)
        for row, distance_s in zip(near, e_folding_s, strict=True):
            reach_s = np.minimum(gaps.stop_s - gaps.start_s, distance_s)
            cone = Intervals.of(gaps.start_s - reach_s, gaps.stop_s + reach_s)
            row[:] = cone.overlap_s(*ends_s) - lost_s > (ends_s[1] - ends_s[0] - lost_s) / 2
    return near


def _outside_cone(
    recording: Recording,
    energy: Floats32,
    weight: Floats32,
    cone: Mask,
    grid: CellBins,
    e_folding_s: Floats,
) -> Floats32:
    """The RMS (channel, frequency) outside `cone` and the cones of each channel's own gaps."""
    shared, overall = (~cone).astype(np.float32), np.empty(energy.shape[:2], np.float32)
    for index, channel in enumerate(recording.channels):
        own = channel.excluded
        clear = shared * ~_near_gaps(own, grid, e_folding_s) if own else shared
        overall[index] = mean_of(np.vecdot(energy[index], clear), clear @ weight[index])
    return np.sqrt(overall)


def _patches(scalogram: xr.Dataset) -> xr.Dataset:
    """The mean scalogram in dB, rebuilt from 12 x 12 patches at 60, 16, 3 and 1 components."""
    power = scalogram["mean_amplitude"].values.astype(np.float64) ** 2
    opens = np.arange(0, power.shape[1], -(-power.shape[1] // PATCH_COLUMNS))
    with np.errstate(divide="ignore"):
        image = 10 * np.log10(run_means(power, opens))
    fit = reconstruct_patches(image.astype(np.float32), unit="dB")
    fit = fit.rename(row="patch_frequency", column="patch_time")
    time_s = run_means(scalogram["time"].values, opens)[: fit.sizes["patch_time"]]
    frequency_hz = scalogram["frequency"].values[: fit.sizes["patch_frequency"]]
    return fit.rename({name: f"patch_{name}" for name in fit.data_vars}).assign_coords(
        patch_frequency=quantity("patch_frequency", frequency_hz, "Hz", "centre frequency"),
        patch_time=quantity("patch_time", time_s, "s", "centre of the column"),
    )
