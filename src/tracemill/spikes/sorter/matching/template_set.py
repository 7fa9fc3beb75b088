"""A group's templates, ready to be matched to any piece of its recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tracemill.core.arrays import Floats, Floats32, Indices
from tracemill.spikes.sorter.clustering.remove_false_units import is_convincing, is_echo
from tracemill.spikes.sorter.detection.collect_waveforms import indices_by
from tracemill.spikes.sorter.detection.matched_filter import Filters
from tracemill.spikes.sorter.matching.matching_pursuit import SPIKE, Bank, Spikes, match
from tracemill.spikes.sorter.matching.template_interpolation import TemplateInterpolator
from tracemill.spikes.sorter.matching.templates import Template, build_bank
from tracemill.spikes.sorter.preprocessing.neighbourhoods import Neighbourhoods
from tracemill.spikes.sorter.preprocessing.whitened_chunks import WhitenedChunk, WhiteStream

STATES_PER_KNOT = 5
"""Templates are rebuilt for each fifth of the way between knots: about 1 µm of drift."""

BANK_SITES = 50_000
"""Banks are kept for reuse up to this many sites in all (2 kB each)."""


@dataclass(frozen=True, eq=False)
class MatchedSpikes:
    """Matched spikes in time order, with their segment, sample (between whole ones) and time."""

    spikes: Spikes
    segment: Indices
    sample: Floats
    time_s: Floats


@dataclass(eq=False)
class TemplateSet:
    """Templates that were counted in `learnt_s` of a stream, ready to be matched to its pieces."""

    stream: WhiteStream
    neighbourhoods: Neighbourhoods
    interpolator: TemplateInterpolator
    templates: Sequence[Template]
    learnt_s: float

    def __post_init__(self) -> None:
        sites = len(self.templates) * self.neighbourhoods.patch.shape[1]
        self.bank = lru_cache(2 + BANK_SITES // max(sites, 1))(self._bank)

    def _bank(self, state: float, lost: tuple[int, ...] = ()) -> tuple[Bank, Filters, Floats32]:
        whitener = self.stream.whitener
        samples = self.learnt_s * self.stream.recording.rate_hz / whitener.step
        weights = self.interpolator.weights(state)
        templates = self.templates
        if lost:
            blind = whitener.blind_to(lost)
            templates = [one.without(blind) for one in templates]
        return build_bank(templates, weights, samples, self.neighbourhoods.dead, whitener.variance)

    def bank_for(self, piece: WhitenedChunk) -> tuple[Bank, Filters, Floats32]:
        state = float(self.interpolator.state(piece.middle_s))
        return self.bank(round(state * STATES_PER_KNOT) / STATES_PER_KNOT, piece.lost)

    def match(self, piece: WhitenedChunk) -> MatchedSpikes:
        """The piece's own spikes. Its trace becomes the residual."""
        spikes = np.empty(0, SPIKE)
        if self.templates:
            spikes = match(piece.trace, *self.bank_for(piece)[:2])
        spikes = spikes[piece.owns(spikes["position"])]
        sample, segment = piece.sample(spikes["position"]), piece.span.segment
        time_s = self.stream.recording.time_s(segment, sample)
        return MatchedSpikes(spikes, np.full(len(spikes), segment), sample, time_s)

    def units(self, found: MatchedSpikes, duration_s: float) -> list[int]:
        """The templates whose spikes are neither chance matches nor echoes of larger ones."""
        unit, energy = found.spikes["unit"], np.array([one.energy for one in self.templates])
        rate_hz = np.bincount(unit, minlength=len(energy)) / duration_s
        return [
            int(unit[own[0]])
            for own in indices_by(unit)
            if is_convincing(found.spikes["gain"][own])
            and not is_echo(
                found.time_s[own], found.time_s, unit, energy / energy[unit[own[0]]], rate_hz
            )
        ]
