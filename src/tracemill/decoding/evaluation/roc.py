"""One value at a time: its ROC curve, AUC, d′, and the threshold that best tells two classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import roc_curve

from tracemill.core.arrays import Array, Floats, Mask
from tracemill.errors import NotApplicable

CURVE_POINTS = 201


@dataclass(frozen=True, eq=False)
class Roc:
    """The curve calls high values positive, so it lies under the diagonal if they are low.

    `auc` is then under 0.5, `d_prime` negative, and `direction` -1: positive is below `threshold`.
    """

    false_positive: Floats
    true_positive: Floats
    auc: float
    d_prime: float
    threshold: float
    direction: int

    def predict(self, values: ArrayLike) -> Mask:
        """Which values lie on the positive side of the threshold."""
        return self.direction * (np.asarray(values, np.float64) - self.threshold) > 0

    def thinned(self) -> Floats:
        """The curve as a fixed number of points, shaped (2, point): false and true positives."""
        path = self.false_positive + self.true_positive
        steps = np.linspace(0, 2, CURVE_POINTS)
        return np.array(
            [np.interp(steps, path, r) for r in (self.false_positive, self.true_positive)]
        )


def roc_analysis(values: ArrayLike, positive: ArrayLike) -> Roc:
    """How well `values` tell the examples marked `positive` from the rest. NaN is left out.

    d′ is the difference of the means over the root of the mean of the two variances.
    """
    data, marked = np.asarray(values, np.float64), np.asarray(positive, bool)
    data, marked = data[np.isfinite(data)], marked[np.isfinite(data)]
    hits, others = data[marked], data[~marked]
    if not (len(hits) and len(others)):
        raise NotApplicable("An ROC curve needs values from both classes.")
    false, true, levels = roc_curve(marked, data, drop_intermediate=False)
    auc = float(np.trapezoid(true, false))
    spread = np.sqrt(np.mean([side.var(ddof=min(len(side) - 1, 1)) for side in (hits, others)]))
    d_prime = float((hits.mean() - others.mean()) / spread) if spread > 0 else np.nan
    direction = 1 if auc >= 0.5 else -1
    variance = true * (1 - true) / len(hits) + false * (1 - false) / len(others)
    threshold = _threshold(levels[1:], direction * (true - false)[1:-1], np.sqrt(variance[1:-1]))
    return Roc(false, true, auc, d_prime, threshold, direction)


def _threshold(levels: Array, gain: Array, error: Array) -> float:
    """The middle of the stretch where hits minus false alarms is within its error of the best.

    The peak is broad, so its very highest point wanders far more than this middle does.
    `gain[i]` holds between `levels[i]` and the next lower level.
    """
    if not len(gain):
        return float(levels[0])
    best = int(gain.argmax())
    worse = np.flatnonzero(gain < gain[best] - error[best])
    first, last = (
        worse[worse < best].max(initial=-1) + 1,
        worse[worse > best].min(initial=len(gain)),
    )
    return float(levels[first] + levels[last]) / 2
