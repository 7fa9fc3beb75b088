"""The one pass over the raw samples, in which every detector sees each chunk."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tracemill.core.arrays import Array, Floats32, Mask
from tracemill.core.recording import Recording, Samples
from tracemill.dsp.fill_gaps import bridge_lone
from tracemill.numerics.chunks import Chunk, batched, chunk_length, iter_chunks, parallel_map
from tracemill.numerics.robust_stats import valid_median
from tracemill.quality.bad_channels import PIECE_SAMPLES, sample_pieces
from tracemill.quality.bad_intervals import ALL_CHANNELS, Cause, Rows, make_rows, stacked
from tracemill.quality.detect import bursts, dropouts, pulses
from tracemill.quality.detect.discontinuities import (
    FRAME,
    EdgeRules,
    Frames,
    find_edges,
    frame_differences,
)
from tracemill.quality.window_stats import WindowStats
from tracemill.settings.vocabulary import MICROVOLT

MARGIN_S = 0.025
"""Enough on each side of a chunk to judge a burst or a pulse at its end."""

ABRUPTNESS = {"field": 10.0, "spikes": 60.0, "generic": math.inf}
"""By kind, how many times the differences before it an onset must be to be no signal's."""

LONGEST_RAMP, LONGEST_RAMP_S = 3, 0.01
"""An amplifier's filter spreads a step over a few samples. A saccade takes longer."""

SYNAPTIC_S = 0.025
"""An evoked field potential can rise as fast as a pop, but has mostly passed by this time."""

GROSS_GLITCH, SLOWEST_GLITCHED_HZ = 100.0, 100.0
"""Sounds and sensors do click and jump, but not by this many mean differences for one sample,
unless they are sampled too slowly to show their own rise."""

SHORTEST_RAILED_S = 0.1
"""A sound or a sensor that rests on the converter's limit for this long is not just loud."""

SPIKE_BAND_HZ = 5000.0
OWN_BASELINE_S, OWN_BASELINE_PIECES = 10.0, 8
"""One of several takes is compared with itself if it lasts this long, as gains differ by day."""

NOISE_PER_LEVEL = 1.25
"""The noise's standard deviation over the mean size of the spike band, roughly."""


class Baseline(NamedTuple):
    """Each channel's usual standard deviation, difference between samples, and spike band."""

    amplitude: Floats32
    difference: Floats32
    spike_band: Floats32

    @classmethod
    def of(cls, pieces: Sequence[Samples], rate_hz: float) -> "Baseline":
        heads = [piece[:PIECE_SAMPLES].copy() for piece in pieces]
        for head in heads:  # as in the scan, or frequent lone NaNs would leave no baseline
            bridge_lone(head.T)
        measures = (
            [(head - head[0]).std(axis=0, keepdims=True) for head in heads],
            [frame_differences(head).mean for head in heads],
            [bursts.spike_band_levels(head, rate_hz) for head in heads],
        )
        tables = (np.concatenate([*parts, 0 * heads[0][:1]]).T for parts in measures)
        return cls(*(np.nan_to_num(valid_median(np.where(t > 0, t, np.nan))) for t in tables))


def scan(
    recording: Recording, pieces: Sequence[Samples], sites: Mask, threads: int
) -> tuple[Rows, WindowStats]:
    """The faults as they are first seen. `sites` are the channels that judge what is shared."""
    survey, rate_hz = WindowStats(recording), recording.rate_hz
    baselines = _baselines(recording, pieces) if recording.kind != "generic" else []
    # With no unit, one or two fast channels may well be microphones.
    has_band = recording.kind == "spikes" and rate_hz >= SPIKE_BAND_HZ
    sites = sites & has_band & (sites.sum() > 2 or recording.unit == MICROVOLT)

    def look(chunk: Chunk) -> tuple[Rows, Array]:
        values = chunk.values()
        frames = frame_differences(values)
        if not np.isfinite(frames.mean.sum() + values[0].sum()):
            bridge_lone(values.T)
            frames = frame_differences(values)
        suspects: list[pulses.Suspect] = []
        found = [make_rows(0, *_last_first(dropouts.missing_runs(values, frames)), Cause.missing)]
        if baselines:
            baseline = baselines[chunk.span.segment]
            found += _on_electrodes(values, frames, chunk, baseline, recording)
            if (judges := sites & (baseline.spike_band > 0)).any():
                shared, suspects = _in_spike_band(values, baseline, judges, rate_hz)
                found.append(shared)
        else:
            found += _on_sensors(values, frames, chunk, rate_hz)
        return _placed(stacked(found), np.array(suspects, float).reshape(-1, 6), chunk)

    margin = FRAME * math.ceil(max(MARGIN_S * rate_hz, 4 * FRAME) / FRAME)
    chunks = iter_chunks(recording, chunk_length(recording, margin, survey.window), margin)
    found, suspects = [], []
    for judged, seen in parallel_map(
        lambda batch: (survey.measure(batch), list(map(look, batch))), batched(chunks), threads
    ):
        for windows in judged:
            survey.add(windows)
        found += [rows for rows, _ in seen if len(rows)]
        suspects += [rows for _, rows in seen if len(rows)]
    return stacked([*found, *_pulses(suspects, int(sites.sum()), rate_hz)]), survey


def _baselines(recording: Recording, pieces: Sequence[Samples]) -> list[Baseline]:
    """One for each segment."""
    common, result = Baseline.of(pieces, recording.rate_hz), []
    for _, members in groupby(
        recording.spans(), lambda span: recording.segments[span.segment].take
    ):
        spans = list(members)
        count, own = sum(span.stop for span in spans), common
        if OWN_BASELINE_S * recording.rate_hz <= count < recording.n_samples:
            own = Baseline.of(
                sample_pieces(recording, spans, OWN_BASELINE_PIECES), recording.rate_hz
            )
            own = Baseline(
                *(np.where(mine > 0, mine, other) for mine, other in zip(own, common, strict=True))
            )
        result += [own] * len(spans)
    return result


def _last_first(found: tuple[Array, ...]) -> tuple[Array, Array, Array]:
    channel, start, stop = found[:3]
    return start, stop, channel


def _on_electrodes(
    values: Samples, frames: Frames, chunk: Chunk, baseline: Baseline, recording: Recording
) -> Iterator[Rows]:
    # A channel that is constant wherever it was sampled has lost nothing by holding still.
    rate_hz, usual = recording.rate_hz, baseline.difference * (baseline.amplitude > 0)
    ramp = int(np.clip(LONGEST_RAMP_S * rate_hz, 1, LONGEST_RAMP))
    hold = int(np.clip(SYNAPTIC_S * rate_hz, FRAME // 4, FRAME))
    edges = find_edges(
        values, frames, baseline.amplitude, EdgeRules(ABRUPTNESS[recording.kind], ramp, hold)
    )
    rows = make_rows(0, *_last_first(edges), Cause.glitch, edges[3])
    # An eye moves in steps, and a heart beats in a few samples.
    neural = np.array([channel.role == "neural" for channel in recording.channels])
    yield rows[neural[rows["channel"]] | (rows["evidence"] > GROSS_GLITCH)]
    for channel, start, stop in dropouts.held_runs(values, frames, rate_hz):
        if usual[channel] > 0:
            yield make_rows(0, start, stop, channel, Cause.flat, values[start, channel])
    yield make_rows(0, *_last_first(dropouts.quiet_runs(frames, usual, rate_hz)), Cause.flat)
    yield make_rows(0, *_last_first(dropouts.zero_runs(values)), Cause.flat, 0)
    flips = dropouts.flipping_runs(chunk, frames, usual, rate_hz)
    yield make_rows(0, *_last_first(flips), Cause.clipped)
    noise = bursts.white_bursts(values, frames, usual * neural, rate_hz)
    cause = np.where(noise[2] - noise[1] > FRAME // 4, Cause.noisy, Cause.glitch)
    yield make_rows(0, *_last_first(noise), cause, noise[3])


def _on_sensors(values: Samples, frames: Frames, chunk: Chunk, rate_hz: float) -> Iterator[Rows]:
    if rate_hz >= SLOWEST_GLITCHED_HZ:
        channel, start, stop, _ = find_edges(
            values, frames, np.zeros_like(values[0]), EdgeRules(ABRUPTNESS["generic"], 0, 0)
        )
        after = values[np.minimum(start + 1, len(values) - 1), channel]
        around = np.abs(after - values[start - 1, channel]) + np.median(frames.mean, 0)[channel]
        size = np.abs(values[start, channel] - after) / np.where(around > 0, around, np.inf)
        yield make_rows(0, start, stop, channel, Cause.glitch, size)[size > GROSS_GLITCH]
    if chunk.scale.limits is not None and (frames.held >= FRAME).any():
        for column, start, stop in dropouts.held_runs(values, frames, rate_hz):
            railed = np.isin(chunk.stored[start, column], chunk.scale.limits[:, column])
            rows = make_rows(0, start, stop, column, Cause.clipped)
            yield rows[railed & (stop - start >= SHORTEST_RAILED_S * rate_hz)]


def _in_spike_band(
    values: Samples, baseline: Baseline, sites: Mask, rate_hz: float
) -> tuple[Rows, list[pulses.Suspect]]:
    usual, beat = baseline.spike_band, bursts.beat_samples(rate_hz)
    level = bursts.shared_level(bursts.spike_band_levels(values, rate_hz), usual, sites)
    start, stop, size = bursts.shared_bursts(level, int(sites.sum()))
    for first, last in zip(start, stop, strict=True):
        level[max(first, 0) : last] = 0
    suspects = pulses.find_suspects(values, level, beat, NOISE_PER_LEVEL * usual, sites, rate_hz)
    return make_rows(0, start * beat, stop * beat, ALL_CHANNELS, Cause.burst, size), suspects


def _placed(rows: Rows, suspects: Array, chunk: Chunk) -> tuple[Rows, Array]:
    """What reaches into the chunk's core, numbered within its segment. Suspects get that first."""
    segment, first, last = chunk.span
    origin = first - chunk.lead
    rows["segment"] = segment
    for name in ("start", "stop"):
        rows[name] = np.clip(rows[name], 0, len(chunk.stored)) + origin
    suspects[:, :3] = np.clip(suspects[:, :3], 0, len(chunk.stored)) + origin
    suspects = suspects[(suspects[:, 2] >= first) & (suspects[:, 2] < last)]
    inside = (rows["start"] < last) & (rows["stop"] > first)
    return rows[inside], np.column_stack([np.full(len(suspects), segment), suspects])


def _pulses(suspects: Sequence[Array], n_sites: int, rate_hz: float) -> Iterator[Rows]:
    for segment, parts in groupby(suspects, lambda part: part[0, 0]):
        table = np.concatenate(list(parts))[:, 1:]
        start, stop, _, size, *_ = table[pulses.plain_pulses(table, n_sites, rate_hz)].T
        yield make_rows(segment, start, stop, ALL_CHANNELS, Cause.pulse, size)
