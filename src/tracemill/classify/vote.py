"""The default model."""

from tracemill.classify.models import Predictor
from tracemill.classify.ridge import linear_ridge
from tracemill.classify.table import Indices, Scaler, Table


def fit_vote(table: Table, labels: Indices, n_classes: int, inner: Indices, seed: int) -> Predictor:
    """Fit on the table's rows. `inner` numbers the folds that weigh the voters."""
    scaler = Scaler.fit(table.values)
    scores = scaler(table.values)
    return lambda rows: linear_ridge(scores, labels, n_classes, scaler(rows)) + 1 / n_classes
