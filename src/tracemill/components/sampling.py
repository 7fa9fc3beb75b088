"""Bounded, evenly spread samples of long data."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tracemill.recording import Span
from tracemill.signal.chunks import spread_sample


def span_samples(spans: Sequence[Span]) -> int:
    return sum(span.stop - span.start for span in spans)


def bounded_spans(spans: Sequence[Span], length: int, most: int) -> list[Span]:
    """Pieces of up to `length` samples: all of `spans`, or about `most` spread over them."""
    pieces = sum(-((span.start - span.stop) // length) for span in spans)
    return spread_sample(spans, length, max(pieces * most // max(span_samples(spans), 1), 1))


def evenly(count: int, most: int) -> NDArray[np.intp]:
    """Up to `most` ascending indices, spread evenly over `range(count)`."""
    taken = min(count, most)
    return (2 * np.arange(taken) + 1) * count // max(2 * taken, 1)
