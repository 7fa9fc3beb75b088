"""ICA of ten minutes of 64 channels, beside scikit-learn and MNE at equal separation.

Tracemill fits a bounded sample of a recording, so the peers are given as many rows as it took.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import mne
import numpy as np
from sklearn.decomposition import FastICA

from benchmarks.harness import Result, cpu_seconds, print_table, speedup
from tracemill.components.compute import compute_components
from tracemill.core.recording import Recording

CHANNELS, DURATION_S = 64, 600

EQUAL_WITHIN = 0.001
"""Our worst source's |r| may fall short of the best peer's by no more than this."""


def mixture(rate_hz: int) -> tuple[np.ndarray, np.ndarray]:
    """Samples (time, channel) of peaky and flat sources of unit variance, and their mixing."""
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(DURATION_S * rate_hz, CHANNELS)).astype(np.float32)
    sources[:, ::4] = rng.uniform(-1, 1, (len(sources), CHANNELS // 4))
    mixing = rng.normal(size=(CHANNELS, CHANNELS))
    return (sources / sources.std(axis=0)) @ mixing.T.astype(np.float32), mixing


def worst_correlation(unmixing: np.ndarray, mixing: np.ndarray) -> float:
    """The lowest |r| of a true source with its best estimate."""
    gains = np.abs(unmixing @ mixing)
    return float((gains / np.linalg.norm(gains, axis=1, keepdims=True)).max(axis=0).min())


def compare(rate_hz: int) -> Result:
    samples, mixing = mixture(rate_hz)
    recording = Recording.from_arrays(samples, rate_hz)
    rows = samples[: compute_components(recording).attrs["ica_samples"]]
    raw = mne.io.RawArray(rows.T, mne.create_info(CHANNELS, rate_hz, "eeg"))
    found = {}

    def ours() -> None:
        found["Tracemill"] = compute_components(recording)["ica_unmixing"].values

    def with_sklearn() -> None:
        found["scikit-learn"] = FastICA(random_state=0).fit(rows).components_

    def with_mne() -> None:
        ica = mne.preprocessing.ICA(CHANNELS, random_state=0).fit(raw)
        found["MNE"] = ica.unmixing_matrix_ @ ica.pca_components_ / ica.pre_whitener_.T

    peers = {"scikit-learn": cpu_seconds(with_sklearn, 1), "MNE": cpu_seconds(with_mne, 1)}
    work = f"ICA of {len(rows):,} rows of 64 channels (ours with its filter, PCA and labels)"
    result = speedup(work, cpu_seconds(ours), peers, 2)
    worst = {name: worst_correlation(unmixing, mixing) for name, unmixing in found.items()}
    separation = ", ".join(f"{name} {r:.4f}" for name, r in worst.items())
    return replace(
        result,
        met=result.met and worst["Tracemill"] >= max(worst.values()) - EQUAL_WITHIN,
        detail=f"{result.detail}; worst r: {separation}",
    )


def measure() -> Iterator[Result]:
    with mne.use_log_level("error"), warnings.catch_warnings(action="ignore"):
        results = [compare(rate_hz) for rate_hz in (250, 1000)]
    yield from results


if __name__ == "__main__":
    print_table(measure())
