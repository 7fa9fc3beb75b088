"""The time to draw a session's page at two durations, and the page's size."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import Result, cpu_seconds, print_table
from tracemill.components.compute import compute_components
from tracemill.core.events import timeline
from tracemill.core.recording import Event, Recording
from tracemill.core.spike_trains import SpikeTrains
from tracemill.decoding.features.compute import compute_features
from tracemill.decoding.within_session import evaluate_classifiers
from tracemill.io.results.netcdf import open_artifact, save_artifact
from tracemill.report.session_page import write_session_report
from tracemill.responses.compute import compute_encoding
from tracemill.settings.steps.classify import ClassifySettings
from tracemill.settings.steps.report import ReportSettings
from tracemill.signal.preprocess import preprocess
from tracemill.spectral.entropy import compute_entropy
from tracemill.spectral.scalogram import compute_scalogram
from tracemill.spectral.spectra import compute_spectra
from tracemill.spikes.compute import sort_spikes

RATE_HZ, UNITS, TRIAL_S = 250, 8, 10


def write_artifacts(folder: Path, channels: int, duration_s: int) -> None:
    """Every step's file for noise, with trials, given spikes and a stimulus."""
    rng = np.random.default_rng(0)
    samples = rng.laplace(size=(duration_s * RATE_HZ, channels)).astype(np.float32)
    field = Recording.from_arrays(samples, RATE_HZ, kind="field")
    trials = [Event(at, 2, "ab"[at // TRIAL_S % 2]) for at in range(1, duration_s - 2, TRIAL_S)]
    events, count = timeline(field, events=trials), 10 * UNITS * duration_s
    times = np.sort(rng.uniform(0, duration_s, count))
    spikes = sort_spikes(None, given=SpikeTrains(times, rng.integers(UNITS, size=count)))
    stimulus = Recording.from_arrays(rng.standard_normal(50 * duration_s), 50)
    features = compute_features(field, events)
    datasets = {
        "signal": preprocess(field),
        "events": events,
        "spectra": compute_spectra(field, None, events),
        "scalogram": compute_scalogram(field, None, events),
        "entropy": compute_entropy(field, None, events),
        "components": compute_components(field),
        "spikes": spikes,
        "encoding": compute_encoding(spikes, stimulus, None, events, field),
        "classify": evaluate_classifiers(features, ClassifySettings(compare=["knn"])),
    }
    for step, dataset in datasets.items():
        save_artifact(dataset, folder / f"{step}.nc")


def page_cost(channels: int, duration_s: int) -> tuple[float, float]:
    """CPU seconds to open the artifacts and write the page, and its size in MB."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_artifacts(folder, channels, duration_s)

        def write() -> None:
            opened = {path.stem: open_artifact(path, indexed=False) for path in folder.glob("*.nc")}
            write_session_report(folder, "session", opened, {}, {}, ReportSettings())
            for dataset in opened.values():
                dataset.close()

        return cpu_seconds(write, 2), (folder / "report.html").stat().st_size / 1e6


def measure() -> Iterator[Result]:
    (short_s, _), (long_s, long_mb) = page_cost(16, 900), page_cost(16, 9000)
    ratio, detail = long_s / short_s, f"15 min {short_s:.2f} s, 150 min {long_s:.2f} s"
    work = "Drawing a page at ten times the duration"
    yield Result(work, f"{ratio:.2f}x the time", "under 1.2x", ratio < 1.2, detail)
    for channels, size_mb, limit in ((16, long_mb, 5), (384, page_cost(384, 120)[1], 15)):
        work = f"A page of {channels} channels"
        yield Result(work, f"{size_mb:.1f} MB", f"under {limit} MB", size_mb < limit)


if __name__ == "__main__":
    print_table(measure())
