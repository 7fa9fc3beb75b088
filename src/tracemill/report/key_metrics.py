"""The key numbers in a session's metrics, and the sessions in which one stands out."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracemill.numerics.robust_stats import robust_sd
from tracemill.report.elements import Headline
from tracemill.report.registry import SECTIONS

FEWEST_TO_COMPARE = 5
"""With fewer sessions, there is no majority for one to differ from."""
OUTLIER_SDS = 3.5
"""Iglewicz and Hoaglin's limit for a score based on the median absolute deviation."""


class KeyNumber(NamedTuple):
    step: str
    headline: Headline
    value: float

    @property
    def text(self) -> str:
        return self.headline.show(self.value)


def headline_values(metrics: Mapping[str, Any]) -> Iterator[KeyNumber]:
    """The headlines that have a value in this session, in the order of the sections."""
    for section in SECTIONS:
        for headline in section.headlines:
            value = metrics.get(section.step, {}).get(headline.metric)
            if isinstance(value, int | float) and math.isfinite(value):
                yield KeyNumber(section.step, headline, float(value))


def outliers(values: NDArray[np.float64], headline: Headline) -> NDArray[np.bool_]:
    """Which sessions lie far from the median, both for the spread and in plain size."""
    if len(values) < FEWEST_TO_COMPARE:
        return np.zeros(len(values), bool)
    median = float(np.median(values))
    distance = np.abs(values - median)
    notable = headline.notable_from(median)
    return (distance > OUTLIER_SDS * robust_sd(values)) & (distance >= notable)
