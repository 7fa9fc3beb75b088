"""Recordings that were sampled together, side by side."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracemill.core.recording import Recording, Scale, Segment


def joined_segments(recordings: Sequence[Recording]) -> tuple[Segment, ...]:
    """Segments with the channels of all these recordings, whose own segments must be alike."""
    joined_scale = cache(_joined_scale)
    return tuple(
        replace(
            parts[0],
            load=partial(_load, parts),
            scale=joined_scale(*(part.scale for part in parts)),
            edge=max(part.edge for part in parts),
        )
        for parts in zip(*(recording.segments for recording in recordings), strict=True)
    )


def _joined_scale(*scales: Scale) -> Scale:
    limits = [scale.limits for scale in scales if scale.limits is not None]
    return Scale(
        np.concatenate([scale.gain for scale in scales]),
        np.concatenate([scale.offset for scale in scales]),
        np.hstack(limits) if len(limits) == len(scales) else None,
    )


def _load(parts: Sequence[Segment], start: int, stop: int) -> NDArray[Any]:
    return np.hstack([part.load(start, stop) for part in parts])
