"""Subtracting a common reference from the neural channels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tracemill.core.arrays import Floats32, Indices, Mask
from tracemill.core.recording import Recording, Samples
from tracemill.errors import InputError
from tracemill.numerics.robust_stats import valid_median


@dataclass(frozen=True, eq=False)
class Reference:
    """The mean or median of the `sources`, to subtract from the `targets` (a mask of channels).

    `levels` holds each source's usual value. A missing sample counts as its level plus what the
    other sources then share, so that losing a channel with an offset puts no step in the rest.
    """

    sources: Indices
    targets: Mask
    levels: Floats32
    median: bool
    description: str

    def apply(self, values: Samples) -> Samples:
        """Re-reference `values` (time, channel) in place."""
        sources = values.take(self.sources, axis=1)
        lost = np.isnan(sources)
        if lost.any():
            departures = np.where(lost, 0, sources - self.levels)
            with np.errstate(invalid="ignore"):
                shared = departures.sum(axis=1) / (~lost).sum(axis=1, dtype=np.float32)
            sources = np.where(lost, self.levels + shared[:, None], sources)
        common = valid_median(sources) if self.median else sources.mean(axis=1, dtype=np.float64)
        where: Any = self.targets.all() or self.targets
        return np.subtract(values, common.astype(np.float32)[:, None], out=values, where=where)


def choose_reference(
    recording: Recording, choice: str | tuple[str, ...], flat: Mask, sample: Samples
) -> Reference:
    """The reference for a recording whose bad channels are marked, given a sample of its values.

    Flat channels stay flat, since they would otherwise become a copy of the reference.
    """
    channels = recording.channels
    if isinstance(choice, str):
        sources = recording.primary
        if len(sources) < 2:
            raise InputError(
                f"preprocess.reference is '{choice}', which would cancel the only good channel, "
                f"'{channels[sources[0]].name}'. Set it to none for this session."
            )
        description = f"the {choice} of {len(sources)} good channels"
    else:
        sources = recording.indices_of(choice, "preprocess.reference")
        if faulty := [channels[i].name for i in sources if channels[i].bad and not flat[i]]:
            raise InputError(
                f"preprocess.reference names '{faulty[0]}', a bad channel that would spoil all the "
                "others. Choose another, or list it in preprocess.good_channels."
            )
        description = ("the mean of " if len(sources) > 1 else "") + ", ".join(choice)
    targets = np.array([channel.role == "neural" for channel in channels]) & ~flat
    units = sorted({channels[index].unit for index in (*sources, *np.flatnonzero(targets))})
    if len(units) > 1:
        raise InputError(
            f"preprocess.reference would mix channels in {' and '.join(units)}. Set it to none, "
            "or keep the channels of one unit."
        )
    levels = np.nan_to_num(valid_median(sample.T[sources]))
    return Reference(sources, targets, levels, choice == "median", description)
