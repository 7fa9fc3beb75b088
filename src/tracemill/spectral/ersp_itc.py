"""Wavelet amplitude and inter-trial phase coherence around each kind of event."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.fft
import xarray as xr
from numpy.typing import NDArray

from tracemill.core.arrays import Array, Floats, Floats32, Mask
from tracemill.core.epochs import Epochs
from tracemill.core.intervals import overlapping
from tracemill.core.recording import Recording, Span
from tracemill.core.usage import trials_used
from tracemill.core.variables import packed, quantity, text
from tracemill.dsp.filter_bank import AnalyticFilter, FilterBank
from tracemill.dsp.overlap_save import Piece, Stack, iter_stacks
from tracemill.errors import InputError, NotApplicable
from tracemill.numerics.chunks import parallel_map
from tracemill.numerics.subsample import subsample_linspace
from tracemill.numerics.time_bins import mean_of
from tracemill.settings.epochs import EpochsSettings
from tracemill.settings.steps.scalogram import ScalogramSettings
from tracemill.signal.reject_epochs import acceptable
from tracemill.signal.valid_time import own_touches, touches, unexcluded
from tracemill.spectral.channel_picks import affordable_channels, chosen_coordinate
from tracemill.spectral.psd.by_condition import commonest
from tracemill.spectral.psd_estimators import to_phasors
from tracemill.spectral.windows import SETTLED_SAMPLES

MAX_LABELS = 16
MAX_CHANNELS = 64

MAX_EVENTS = (200, 1000)
MAX_COVER = 2
"""A label uses evenly spaced events once they cover the recording this many times, within these
limits: events that overlap further, or a thousand more, would barely change the average."""

AVERAGED_CELLS = 4
"""Sampling errors shrink in a mean over events, much as in a bin of this many cells."""

USUAL_AFTER_S = (1.0, 10.0)
FEWEST_AFTER = 32
"""By default the average follows the events' duration within these limits, and so many samples."""

LAG_VALUES = 1 << 19
LAG_BINS = (40, 120)
"""Lags are as fine as this many values allow, within these numbers of bins."""

MAX_CHANGE_DB = 256
"""Beyond the range of float32 power, so that packing never clips."""


def event_locked(
    recording: Recording,
    events: xr.Dataset | None,
    settings: ScalogramSettings,
    filters: Sequence[AnalyticFilter],
    threads: int,
) -> xr.Dataset:
    """Averages shaped (event_label, event_channel, frequency, lag), and their baseline."""
    epochs = None if events is None else Epochs.of(events, baseline_s=settings.baseline_s)
    if epochs is None or not epochs.from_event.any():
        raise NotApplicable("The session has no events.")
    rate_hz = recording.rate_hz
    onsets = _Onsets.locate(recording, epochs[epochs.from_event])
    before, after = _extent(settings, epochs.settings, onsets, rate_hz)
    usable = (onsets.room_before >= before) & (onsets.room_after >= after)
    labels, counts = np.unique(onsets.label[usable], return_counts=True)
    repeated = usable & np.isin(onsets.label, labels[counts > 1])
    names, note = commonest(onsets.label[repeated], MAX_LABELS)
    if not names:
        raise NotApplicable(
            f"No label has two events with {before / rate_hz:g} s of signal before them and "
            f"{after / rate_hz:g} s after."
        )
    chosen = affordable_channels(recording, MAX_CHANNELS)
    n_lags = np.clip(LAG_VALUES // (len(names) * len(chosen) * len(filters)), *LAG_BINS)
    cell = _lag_length(before, after, int(n_lags))
    lead, core = before // cell * cell, (before // cell + max(after // cell, 1)) * cell
    lag_s = (np.arange(0, core, cell) - lead + cell / 2) / rate_hz
    baseline = _baseline(epochs.settings, lag_s, cell / rate_hz)

    bank = FilterBank(filters, core, cell, AVERAGED_CELLS)
    at_most = int(np.clip(MAX_COVER * recording.n_samples // core, *MAX_EVENTS))
    segments, starts = np.array([span.segment for span in onsets.within]), onsets.sample - lead
    times_s = recording.time_s(segments, starts), recording.time_s(segments, starts + core)
    offered = usable & np.isin(onsets.label, names)
    clean = offered & onsets.accepted & ~touches(recording.excluded, *times_s, rate_hz)
    averages = []
    for name in names:
        which = np.flatnonzero(clean & (onsets.label == name))
        which = which[subsample_linspace(len(which), at_most)]
        pieces = [Piece(int(starts[index]), onsets.within[index]) for index in which]
        averages.append(_average(recording.select(chosen), bank, pieces, threads))
    power, locking, used = map(np.stack, zip(*averages, strict=True))
    complete = clean & ~own_touches(recording, *times_s)[recording.primary]

    dims = ("event_label", "event_channel", "frequency", "lag")
    result = xr.Dataset(
        {
            "event_amplitude": quantity(dims, np.sqrt(power), recording.unit, "RMS over events"),
            "phase_coherence": packed(
                quantity(dims, locking, "1", "inter-trial phase coherence (ITC)")
            ),
            "event_count": quantity(dims[:2], used, "1", "events averaged"),
            **trials_used(onsets.label, offered, complete),
        },
        {
            dims[0]: text(dims[0], names, "kind of event"),
            dims[1]: chosen_coordinate(recording, dims[1], chosen),
            "lag": quantity("lag", lag_s, "s", "centre of the bin, from the event's onset"),
        },
        {"before_s": lead / rate_hz, "after_s": (core - lead) / rate_hz, "notes": note},
    )
    return _with_baseline(result, baseline, cell / rate_hz)


@dataclass(frozen=True, eq=False)
class _Onsets:
    """The events that fall in a settled span, and how many of its samples lie on either side."""

    label: NDArray[np.str_]
    accepted: Mask
    duration_s: Floats
    sample: NDArray[np.int64]
    within: list[Span]
    room_before: NDArray[np.int64]
    room_after: NDArray[np.int64]

    @classmethod
    def locate(cls, recording: Recording, epochs: Epochs) -> "_Onsets":
        spans = unexcluded(recording).settled_spans(SETTLED_SAMPLES)
        segment, sample = recording.locate(epochs.onset_s)
        rows, firsts = np.array(spans).reshape(-1, 3), recording.first_samples
        number = firsts[segment] + sample
        starts, stops = firsts[rows[:, 0]] + rows.T[1:]
        inside, holder = overlapping(starts, stops, number, number + (segment >= 0))
        if not len(inside):
            raise NotApplicable("No event falls within the signal.")
        return cls(
            epochs.condition[inside],
            acceptable(epochs, recording)[inside],
            epochs.duration_s[inside],
            sample[inside],
            [spans[index] for index in holder],
            sample[inside] - rows[holder, 1],
            rows[holder, 2] - sample[inside],
        )


def _extent(
    settings: ScalogramSettings, shared: EpochsSettings, onsets: _Onsets, rate_hz: float
) -> tuple[int, int]:
    """Samples before and after the onset. Defaults shrink to what most events have room for."""
    start_s, end_s = shared.baseline_s or (0.0, 0.0)
    usual_s = max(np.clip(np.median(onsets.duration_s), *USUAL_AFTER_S), end_s)
    after = min(max(usual_s * rate_hz, FEWEST_AFTER), np.median(onsets.room_after))
    if after_s := settings.after_s or (shared.window_s and shared.window_s[1]):
        after = after_s * rate_hz
    before = max(min(after / 2, np.median(onsets.room_before)), -start_s * rate_hz)
    if settings.before_s is not None:
        before = settings.before_s * rate_hz
    elif shared.window_s:
        before = max(-shared.window_s[0], -start_s, 0) * rate_hz
    return round(before), max(round(after), 1)


def _lag_length(before: int, after: int, n_lags: int) -> int:
    """Samples in each of about `n_lags` bins: if it can, a length that fits both sides exactly."""
    least = -(-(before + after) // n_lags)
    fitting = (n for n in range(least, least * 5 // 4 + 2) if before % n == after % n == 0)
    return next(fitting, scipy.fft.next_fast_len(least, real=True))


def _baseline(settings: EpochsSettings, lag_s: Floats, bin_s: float) -> Mask:
    """The lags whose centre lies in the baseline, or the one that holds it if it is shorter."""
    if settings.baseline_s is None:
        return lag_s < 0
    start_s, end_s = settings.baseline_s
    distance_s = np.maximum(np.maximum(start_s - lag_s, lag_s - end_s), 0)
    if distance_s.min() > bin_s / 2:
        raise InputError(
            f"baseline_s: {start_s:g} to {end_s:g} s lies outside the average, which "
            f"runs from {lag_s[0] - bin_s / 2:.3g} to {lag_s[-1] + bin_s / 2:.3g} s. "
            "Move it in `scalogram` or `epochs`, or raise scalogram.before_s."
        )
    return distance_s == distance_s.min()


def _with_baseline(result: xr.Dataset, baseline: Mask, bin_s: float) -> xr.Dataset:
    if not baseline.any():
        return result.assign_attrs(skipped_baseline="There is no signal before the onsets.")
    amplitude, lag_s = result["event_amplitude"], result["lag"].values[baseline]
    level = np.sqrt(np.mean(amplitude.values[..., baseline] ** 2, axis=-1))
    with np.errstate(divide="ignore", invalid="ignore"):
        change = 20 * np.log10(amplitude.values / level[..., None])
    change[~np.isfinite(change)] = np.nan
    dims = [str(dim) for dim in amplitude.dims]
    return result.assign(
        baseline_amplitude=quantity(
            dims[:3], level, amplitude.attrs["units"], "RMS of the baseline"
        ),
        event_change=packed(
            quantity(dims, change, "dB", "power over baseline (ERSP)"), MAX_CHANGE_DB
        ),
    ).assign_attrs(baseline_start_s=lag_s[0] - bin_s / 2, baseline_stop_s=lag_s[-1] + bin_s / 2)


def _average(
    recording: Recording, bank: FilterBank, pieces: Sequence[Piece], threads: int
) -> tuple[Floats32, Floats32, NDArray[np.int64]]:
    """Mean power and phase coherence (channel, frequency, lag), and each channel's events."""
    n_channels, n_lags = len(recording.channels), bank.core // bank.cell
    power = np.zeros((n_channels, bank.size, n_lags), np.float32)
    phasors: dict[int, NDArray[np.complex64]] = {}
    used = np.zeros(n_channels, np.int64)
    stacks = iter_stacks(recording, pieces, bank.core, bank.margin)
    for channels, powers, sums, count in parallel_map(
        lambda stack: _sum_events(bank, stack), stacks, threads
    ):
        power[channels] += powers
        used[channels] += count
        for index, summed in sums.items():
            if index not in phasors:
                phasors[index] = np.zeros((n_channels, summed.shape[1]), np.complex64)
            phasors[index][channels] += summed
    locking = np.empty_like(power)
    for index, summed in phasors.items():
        locking[:, index] = np.abs(summed).reshape(n_channels, n_lags, -1).mean(axis=-1)
    locking[(power == 0) | (used < 2)[:, None, None]] = np.nan
    count = used[:, None, None]
    return mean_of(power, count), np.minimum(mean_of(locking, count), 1), used


def _sum_events(
    bank: FilterBank, stack: Stack
) -> tuple[slice, Floats32, dict[int, Array], NDArray[np.int64]]:
    """One stack's sums over events of power and of unit phasors. Incomplete events add nothing."""
    rows, missing = stack.rows()
    n_channels, n_events, width = rows.shape
    complete = np.ones((n_channels, n_events), bool) if missing is None else ~missing.any(axis=2)
    rows[~complete] = 0
    n_lags = bank.core // bank.cell
    power = np.empty((n_channels, bank.size, n_lags), np.float32)
    phasors = {}
    for index, _, output in bank.transform(rows.reshape(-1, width), whole=True):
        values = output.reshape(n_channels, n_events, -1)
        size = np.abs(values)
        summed = np.einsum("cet,cet->ct", size, size).reshape(n_channels, n_lags, -1)
        power[:, index] = np.einsum("clt->cl", summed) / summed.shape[2]
        phasors[index] = to_phasors(values, size).sum(axis=1)
    return stack.channels, power, phasors, complete.sum(axis=1)
