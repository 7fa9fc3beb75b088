"""Our Picard-O beside python-picard's, on the same whitened rows and to the same gradient.

The two stop by different rules, so the peer's tolerance is the gradient at which ours stopped.
It is tried in both precisions, with and without a start by FastICA, and the fastest counts.
"""

import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import mne
import numpy as np
from picard import picard
from sklearn.decomposition import PCA

from benchmarks.harness import Result, cpu_seconds, print_table, speedup
from benchmarks.kernels.components import mixture, worst_correlation
from tracemill.components.picard import SEARCH_ROWS, START_STEPS, picard_o

MOST_STEPS, SEEDS = 500, range(3)


def gradient(white: np.ndarray, rotation: np.ndarray) -> float:
    """The largest entry of the relative gradient, which is what python-picard's `tol` bounds."""
    sources = white @ rotation.T
    squashed = np.tanh(sources)
    moments = squashed.T @ sources / len(sources)
    moments *= np.sign(np.mean(1 - squashed**2, axis=0) - np.diag(moments))[:, None]
    return float(np.abs(moments - moments.T).max() / 2)


def compare(name: str, rows: np.ndarray, mixing: np.ndarray | None = None) -> Result:
    pca = PCA(whiten=True).fit(rows.astype(np.float64))
    white = np.ascontiguousarray(pca.transform(rows), np.float32)
    ours, theirs = {}, {}

    def with_ours() -> None:
        ours.update({seed: picard_o(white, MOST_STEPS, seed=seed).matrix for seed in SEEDS})

    def with_peer(columns: np.ndarray, start: int | None) -> None:
        for seed, tolerance in zip(SEEDS, tolerances, strict=True):
            options = {"max_iter": MOST_STEPS, "tol": tolerance, "fastica_it": start}
            theirs[seed] = picard(columns, whiten=False, random_state=seed, **options)[1]

    ours_s = cpu_seconds(with_ours, 1)
    tolerances = [gradient(white, ours[seed]) for seed in SEEDS]
    peer_s = min(
        cpu_seconds(lambda real=real, start=start: with_peer(white.T.astype(real, "C"), start), 1)
        for real, start in product(("f4", "f8"), (None, START_STEPS))
    )
    work = f"Picard-O, {name}, {len(rows):,} rows of {rows.shape[1]}"
    result = speedup(work, ours_s / len(SEEDS), {"python-picard": peer_s / len(SEEDS)}, 2)
    if mixing is None:
        return result
    whitened = pca.components_ @ mixing / np.sqrt(pca.explained_variance_)[:, None]
    worst = [
        min(worst_correlation(each, whitened) for each in by.values()) for by in (ours, theirs)
    ]
    return replace(result, detail=f"{result.detail}; worst r {worst[0]:.4f} and {worst[1]:.4f}")


def measure() -> Iterator[Result]:
    samples, mixing = mixture(250)
    path = Path(os.environ["TRACEMILL_DATA"]) / "eegmmidb/S001/S001R06.edf"
    with mne.use_log_level("error"), warnings.catch_warnings(action="ignore"):
        eeg = mne.io.read_raw_edf(path, preload=True).filter(1, None).get_data()[::2].T
        results = [compare("simulated", samples[:SEARCH_ROWS], mixing), compare("EEG", eeg)]
    yield from results


if __name__ == "__main__":
    print_table(measure())
