"""A stimulus whose frames were not shown at even times."""

from dataclasses import dataclass

from tracemill.core.arrays import Floats, Indices
from tracemill.core.recording import Segment


@dataclass(frozen=True, eq=False, kw_only=True)
class UnevenFrames(Segment):
    """`late` is how long after its even time each frame came, in frames, and then the end.

    `stored` numbers the frames that the file holds. The others repeat the one before.
    """

    late: Floats
    stored: Indices
