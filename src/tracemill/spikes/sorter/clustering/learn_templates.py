"""Learning one group's templates on a sample: cluster the peaks, then match and cluster again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tracemill.core.arrays import Floats, Indices
from tracemill.core.recording import Span
from tracemill.numerics.chunks import parallel_map
from tracemill.numerics.subsample import span_samples
from tracemill.settings.steps.sorter import SorterSettings
from tracemill.spikes.sorter.clustering.remove_false_units import find_overlaps, is_echo
from tracemill.spikes.sorter.clustering.split_merge import FEWEST_SPIKES, Cluster, SplitMerge
from tracemill.spikes.sorter.detection.collect_waveforms import (
    DetectedWaveforms,
    collect,
    concatenate,
    indices_by,
)
from tracemill.spikes.sorter.detection.waveform_basis import cut_features
from tracemill.spikes.sorter.matching.estimate_motion import Drift, estimate_drift
from tracemill.spikes.sorter.matching.template_interpolation import TemplateInterpolator
from tracemill.spikes.sorter.matching.template_set import MatchedSpikes, TemplateSet
from tracemill.spikes.sorter.matching.templates import Template
from tracemill.spikes.sorter.preprocessing.neighbourhoods import NEAREST, plan_neighbourhoods
from tracemill.spikes.sorter.preprocessing.valid_time import is_whole
from tracemill.spikes.sorter.preprocessing.whitened_chunks import WhitenedChunk, WhiteStream

ROUNDS, SHORTEST_S = (0.4, 0.25, 1.0), 30.0
"""The share of the recording that each round of learning sees, and the least. The early rounds
need only find the clear units; the last finds the faint and rare ones."""

RESIDUAL_SHARE = 0.88
"""Once the clear units are subtracted, peaks are sought at this share of the threshold."""

WHOLE_S = (-0.0007, 0.001)
"""A spike is learnt from only if its nearest channels are valid over this much of it.
The slow hump of a spike whose trough was blanked then makes no unit."""


def learn(
    stream: WhiteStream, settings: SorterSettings, seed: int
) -> tuple[TemplateSet, Drift | None]:
    """The model of one group of channels, and its drift where that can be seen."""
    duration_s, rate_hz = stream.duration_s, stream.recording.rate_hz
    first, *later = (
        stream.spans(min(max(share * duration_s, SHORTEST_S), settings.learn_s)) for share in ROUNDS
    )
    stream.keep(later[-1])
    neighbourhoods = plan_neighbourhoods(stream, settings.threshold_sd)
    moments = np.array([stream.recording.time_s(span.segment, span.start) for span in later[-1]])
    interpolator = TemplateInterpolator.of_time(moments if settings.track_drift else moments[:1])
    model = TemplateSet(stream, neighbourhoods, interpolator, [], duration_s)
    waveforms, found = _collect_spikes(model, first, seed)
    whitening = stream.whitener.matrix
    drift = estimate_drift(waveforms, neighbourhoods, whitening) if settings.track_drift else None
    if drift and drift.matters and neighbourhoods.positions is not None:
        model.interpolator = TemplateInterpolator.of_drift(
            drift.time_s, drift.shift_um, neighbourhoods.positions, whitening
        )
        waveforms = _rehomed(waveforms, drift, neighbourhoods.positions)
    model = _improved(model, waveforms, found, span_samples(first) / rate_hz)
    for spans in later:
        if not model.templates and spans == first:
            break
        del waveforms
        waveforms, found = _collect_spikes(model, spans, seed)
        model = _improved(model, waveforms, found, span_samples(spans) / rate_hz)
    return model, drift


def _collect_spikes(
    model: TemplateSet, spans: Sequence[Span], seed: int
) -> tuple[DetectedWaveforms, MatchedSpikes]:
    """Every matched spike with the others subtracted, and every peak that is left over."""
    neighbourhoods, recording = model.neighbourhoods, model.stream.recording
    homes = np.array([one.channels[0] for one in model.templates], np.intp)

    def detect(piece: WhitenedChunk) -> tuple[DetectedWaveforms, MatchedSpikes]:
        found = model.match(piece)
        unit = found.spikes["unit"]
        peak_home, peak_position = neighbourhoods.find_peaks(
            piece, RESIDUAL_SHARE if len(homes) else 1.0
        )
        home = np.concatenate([homes[unit], peak_home])
        position = np.concatenate([found.spikes["position"], peak_position])
        features = cut_features(piece.trace, position, neighbourhoods.patch[home])
        if len(unit):
            subtracted = model.bank_for(piece)[2][unit]
            features[: len(unit)] += found.spikes["amplitude"][:, None, None] * subtracted
        source = np.concatenate([unit, len(homes) + peak_home])
        time_s = recording.time_s(piece.span.segment, piece.sample(position))
        lot = np.random.default_rng([seed, *piece.span]).random(len(home))
        waveforms = DetectedWaveforms(source, home, time_s, lot, np.ones(len(home)), features)
        whole = is_whole(recording, time_s, home, neighbourhoods.patch[:, :NEAREST], WHOLE_S)
        return waveforms if whole.all() else waveforms[whole], found

    parts: list[MatchedSpikes] = []

    def batches() -> Iterator[DetectedWaveforms]:
        for waveforms, found in model.stream.map(detect, spans):
            parts.append(found)
            yield waveforms

    waveforms = collect(batches(), len(homes) + len(neighbourhoods.patch), neighbourhoods.patch)
    return waveforms, concatenate(parts)


def _rehomed(waveforms: DetectedWaveforms, drift: Drift, positions: Floats) -> DetectedWaveforms:
    """The peaks, each assigned to the channel that it would lie on with no drift."""
    source = np.empty(len(waveforms), np.intp)
    for own in indices_by(waveforms.home):
        shift = np.interp(waveforms.time_s[own], drift.time_s, drift.shift_um)
        apart = positions - positions[waveforms.home[own[0]]]
        source[own] = np.argmin(apart[:, 0] ** 2 + (apart[:, 1] + shift[:, None]) ** 2, axis=1)
    return replace(waveforms, source=source)


def _improved(
    model: TemplateSet, waveforms: DetectedWaveforms, found: MatchedSpikes, duration_s: float
) -> TemplateSet:
    """New templates from one pass: old units split or merged, and new ones from what was left."""
    patch, known = model.neighbourhoods.patch, len(model.templates)
    split_merge = SplitMerge(patch, model.interpolator)
    units = set(model.units(found, duration_s))
    energy = np.array([one.energy for one in model.templates])
    unit = found.spikes["unit"]
    rate_hz = np.bincount(unit, minlength=known) / duration_s

    def split(own: Indices) -> list[Cluster]:
        source = waveforms.source[own[0]]
        if source < known:
            return split_merge.split_unit(waveforms[own]) if source in units else []
        # A peak that is locked to any matched spike, however small, is what that fit left.
        return [
            one
            for one in split_merge.split_peaks(waveforms[own].around(source - known, patch))
            if not is_echo(
                one.waveforms.time_s, found.time_s, unit, 1 + energy / one.template.energy, rate_hz
            )
        ]

    sources = [own for own in indices_by(waveforms.source) if len(own) >= FEWEST_SPIKES]
    parts = parallel_map(split, sources, model.stream.threads)
    clusters = split_merge.merge([one for part in parts for one in part])
    templates = [_centred(one.template, patch) for one in clusters]
    model = replace(model, templates=templates, learnt_s=duration_s)
    if not templates:
        return model
    bank, filters, _ = model.bank(float(np.median(model.interpolator.states)))
    overlaps = find_overlaps(bank, filters, [one.count for one in templates], duration_s)
    templates = [one for one, overlap in zip(templates, overlaps, strict=True) if not overlap]
    return replace(model, templates=templates)


def _centred(template: Template, patch: Indices) -> Template:
    """The template on the patch of its strongest channel."""
    channels = patch[template.channels[template.site_power.argmax()]]
    mean = replace(template, knots=template.mean[None]).on(channels)[0]
    return replace(template, channels=channels, knots=template.on(channels), mean=mean)
