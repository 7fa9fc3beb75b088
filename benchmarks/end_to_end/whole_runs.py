"""From raw files to reports, beside what a lab would otherwise run. Wall time on two cores."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.end_to_end.mne_pipeline import motor_study, run_pipeline, write_bids
from benchmarks.harness import Result, print_table, speedup
from benchmarks.runs import TRACEMILL_RUN, clean_run, megabytes, probe_study, step_metrics, timed


def first_run(folder: Path) -> Iterator[Result]:
    """An empty numba cache stands for a fresh install."""
    timed([sys.executable, "-m", "tracemill.cli", "demo", "demo"], folder)
    cold, warm = (clean_run(folder / "demo", NUMBA_CACHE_DIR=str(folder / "numba")) for _ in "12")
    extra_s = cold.wall_s - warm.wall_s
    detail = f"first {cold.wall_s:.1f} s, second {warm.wall_s:.1f} s"
    yield Result(
        "The demo's first run, over its second", f"{extra_s:.1f} s", "20 s", extra_s <= 20, detail
    )


def probe_session(folder: Path) -> Iterator[Result]:
    study = probe_study(folder, 32, 600)
    two, one = clean_run(study), clean_run(study, cores=1)
    printed = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.end_to_end.glue_script", study, "32"]
    )
    parts = json.loads(printed.splitlines()[-1])
    script = f"a script ({', '.join(f'{name} {seconds:.1f}' for name, seconds in parts.items())})"
    yield speedup(
        "10 min of 32 channels, raw to report", two.wall_s, {script: sum(parts.values())}, 3
    )
    yield speedup("The same on two cores, over one", two.wall_s, {"one core": one.wall_s}, 1.6)


def motor_session(folder: Path) -> Iterator[Result]:
    study, peer = motor_study(folder / "ours"), write_bids(folder / "peer")
    name = "MNE-BIDS-Pipeline"
    ours, theirs = clean_run(study), run_pipeline(peer)
    yield speedup("Three EEG runs, on unequal work", ours.wall_s, {name: theirs.wall_s}, 5)
    small, large = megabytes(study / "results"), megabytes(peer / "derivatives")
    detail = f"Tracemill {small:.0f} MB, {name} {large:.0f} MB"
    yield Result("Their disk use", f"{large / small:.1f}x less", "3x", large >= 3 * small, detail)
    ours, theirs = timed(TRACEMILL_RUN, study), run_pipeline(peer)
    yield speedup("The same with nothing changed", ours.wall_s, {name: theirs.wall_s}, 3)


def dense_probe(folder: Path) -> Iterator[Result]:
    study = probe_study(folder, 384, 120)
    cost = clean_run(study)
    peak_mb = max(step["peak_mb"] for step in step_metrics(study)["raw"].values())
    work = f"2 min of 384 channels, raw to report (peak {peak_mb:.0f} MB)"
    yield speedup(work, cost.wall_s, {"real time": 120}, 1)


def measure() -> Iterator[Result]:
    for part in (first_run, probe_session, motor_session, dense_probe):
        with tempfile.TemporaryDirectory() as folder:
            yield from part(Path(folder))


if __name__ == "__main__":
    print_table(measure())
