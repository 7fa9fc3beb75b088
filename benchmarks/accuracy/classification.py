"""The default classifier against MiniRocket on six public sets, through `tracemill run`.

MiniRocket gets the very examples and folds that the workflow chose, padded with zeros to one
length. It is tried with and without scaling each example, and the better score counts. Its
transform runs once for all folds, which is the cheapest way to use it. Tracemill's time is
the whole features step plus the default model's fits and predictions.

The recipe was developed on fsdd, muse, eegmmidb and hydraulic, and fixed before bonn and esc10
were first run. `--cache DIR` keeps MiniRocket's results, which take minutes.
"""

import argparse
import hashlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import xarray as xr
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from threadpoolctl import threadpool_limits

from benchmarks.accuracy.labelled_sets import SETS, write_study
from benchmarks.harness import Result, print_table
from tracemill.io.results.signal_file import open_signal

MEAN_LEAD, WORST_LAG, TIME_SHARE = 4.0, 7.0, 0.5


def run_workflow(name: str, study: Path) -> Path:
    """The folder of the set's session, with `classify.nc` in it."""
    write_study(name, study)
    session = Path("results/sessions") / name
    command = [sys.executable, "-m", "tracemill.cli", "run", str(session / "classify.nc")]
    subprocess.run([*command, "--cores", "1"], cwd=study, check=True, capture_output=True)
    return study / session


def our_score(session: Path) -> tuple[float, float]:
    """Balanced accuracy over the examples in %, and CPU seconds."""
    features, classify = (
        json.loads((session / "records" / f"{step}.json").read_text())["metrics"]
        for step in ("features", "classify")
    )
    return 100 * classify["example_accuracy"], features["cpu_s"] + classify["model_cpu_s"]


def example_samples(session: Path, result: xr.Dataset, scale_each: bool) -> np.ndarray:
    """Shaped (example, channel, time), with every channel scaled to unit variance."""
    recording = open_signal(session / "signal.nc")
    recording = recording.select(recording.primary)
    segments, starts = recording.locate(result["start"].values)
    lengths = np.rint((result["stop"] - result["start"]).values * recording.rate_hz).astype(int)
    samples = np.zeros((len(starts), len(recording.channels), lengths.max()), np.float32)
    for row, segment, start, length in zip(samples, segments, starts, lengths, strict=True):
        values = recording.segments[segment].read(start, start + length)
        if scale_each:
            values = scale(values.astype(np.float64))
        row[:, :length] = values.T
    return np.nan_to_num(samples / np.nanstd(samples, axis=(0, 2), keepdims=True))


def minirocket_score(samples: np.ndarray, labels: np.ndarray, fold: np.ndarray) -> list[float]:
    """Balanced accuracy in %, and warm CPU seconds, with aeon's default scaler and ridge."""
    from aeon.transformations.collection.convolution_based import MiniRocket

    MiniRocket(random_state=0).fit_transform(samples[:2, :, :50].copy())
    with threadpool_limits(1):
        started = time.process_time()
        features = MiniRocket(random_state=0).fit_transform(samples)
        predicted = np.empty_like(labels)
        for test in (fold == index for index in np.unique(fold)):
            ridge = RidgeClassifierCV(alphas=np.logspace(-3, 3, 10))
            model = make_pipeline(StandardScaler(with_mean=False), ridge)
            predicted[test] = model.fit(features[~test], labels[~test]).predict(features[test])
        seconds = time.process_time() - started
    return [100 * balanced_accuracy_score(labels, predicted), seconds]


def peer_score(session: Path, cache: Path, scale_each: bool) -> list[float]:
    """MiniRocket's result, kept under a digest of the examples and folds."""
    result = xr.load_dataset(session / "classify.nc")
    labels, fold = result["label"].values.astype(str), result["fold"].values
    parts = (result["start"].values, result["stop"].values, labels, fold)
    digest = hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()[:12]
    path = cache / f"minirocket-{session.name}-{digest}{'-scaled' * scale_each}.json"
    if not path.exists():
        score = minirocket_score(example_samples(session, result, scale_each), labels, fold)
        cache.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(score))
    return json.loads(path.read_text())


def measure(names: Sequence[str] = tuple(SETS), cache: Path | None = None) -> Iterator[Result]:
    figures = []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            session = run_workflow(name, Path(folder))
            ours, ours_s = our_score(session)
            theirs, theirs_s = max(
                peer_score(session, cache or Path(folder), each) for each in (False, True)
            )
        figures.append((ours, theirs, ours_s, theirs_s))
        work = f"Classify {name}, {SETS[name].split}"
        yield _lead(work, ours, theirs, -WORST_LAG, f"; {ours_s:.2g} s against {theirs_s:.3g} s")
    ours, theirs, ours_s, theirs_s = np.mean(figures, axis=0)
    yield _lead(f"Classify, mean of {len(names)} sets", ours, theirs, MEAN_LEAD)
    yield Result(
        "Classify, share of MiniRocket's CPU time",
        f"{ours_s / theirs_s:.2f}",
        f"at most {TIME_SHARE}",
        ours_s <= TIME_SHARE * theirs_s,
        f"Tracemill {ours_s * len(names):.3g} s, MiniRocket {theirs_s * len(names):.3g} s",
    )


def _lead(work: str, ours: float, theirs: float, target: float, more: str = "") -> Result:
    detail = f"Tracemill {ours:.1f}%, MiniRocket {theirs:.1f}%{more}"
    lead = ours - theirs
    return Result(work, f"{lead:+.1f} points", f"at least {target:+g}", lead >= target, detail)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--cache", type=Path, help="folder that keeps MiniRocket's results")
    arguments = parser.parse_args()
    print_table(measure(arguments.sets, arguments.cache))
