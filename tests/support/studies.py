"""Writing, running and comparing whole studies."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import xarray as xr

from tracemill.pipeline.plan import make_plan
from tracemill.pipeline.provenance.explain import due_steps

ROOT = Path(__file__).parents[2]
TRACEMILL = [sys.executable, "-m", "tracemill.cli"]


def write_study(folder, rows, config=""):
    """`rows` are dicts of the sheet's columns, and `config` is the config file's text."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, *([str(row.get(name, "")) for name in columns] for row in rows)]
    (folder / "config").mkdir(parents=True, exist_ok=True)
    sheet = "".join("\t".join(line) + "\n" for line in lines)
    (folder / "config/sessions.tsv").write_text(sheet, encoding="utf-8")
    (folder / "config/config.yaml").write_text(config, encoding="utf-8")
    return folder


def tracemill(folder, *arguments, succeeds=True, **options):
    """Everything that the command prints."""
    done = subprocess.run(
        [*TRACEMILL, *map(str, arguments)],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )
    assert (done.returncode == 0) == succeeds, done.stdout
    return done.stdout


def run(folder, *arguments, **options):
    return tracemill(folder, "run", *arguments, **options)


class Checkout:
    """A copy of Tracemill's own source, to edit."""

    def __init__(self, folder):
        self.folder = folder
        for part in ("src", "scripts", "workflow", "profiles"):
            shutil.copytree(ROOT / part, folder / part)
        shutil.copy(ROOT / "Snakefile", folder)
        self.environment = os.environ | {"PYTHONPATH": str(folder / "src")}

    def edit(self, *modules):
        for module in modules:
            with (self.folder / "src/tracemill" / module).open("r+") as file:
                file.seek(0, os.SEEK_END)
                file.write("CHANGED = True\n")

    def evaluate(self, study, session, expression):
        """The value of an expression in `jobs`, the session's as this copy plans them."""
        code = (
            "import json; from tracemill.pipeline.plan import make_plan; "
            "from tracemill.pipeline.provenance.explain import due_steps; "
            f"jobs = make_plan().sessions[{session!r}].jobs; print(json.dumps({expression}))"
        )
        command = [sys.executable, "-c", code]
        return json.loads(subprocess.check_output(command, cwd=study, env=self.environment))


def artifact(folder, session, step):
    return xr.load_dataset(folder / "results/sessions" / session / f"{step}.nc")


def metrics(folder, session):
    return json.loads((folder / "results/sessions" / session / "metrics.json").read_text())


def due(folder):
    """The reason for each step that would run, for each session that has any."""
    with contextlib.chdir(folder):
        steps = {name: due_steps(session.jobs) for name, session in make_plan().sessions.items()}
    return {name: reasons for name, reasons in steps.items() if reasons}


def steps_run(folder, action):
    """The `session/step` of each job that `action()` ran, judged by its record's date."""

    def dates():
        records = (folder / "results").glob("**/records/*.json")
        return {f"{path.parents[1].name}/{path.stem}": path.stat().st_mtime_ns for path in records}

    before = dates()
    action()
    return {name for name, date in dates().items() if before.get(name) != date}


def assert_same_results(folder, clean):
    """The sessions of `clean` have the same files in `folder`, and equal artifacts."""
    for expected in [clean / "results/study", *(clean / "results/sessions").iterdir()]:
        actual = folder / expected.relative_to(clean)
        files = [{path.relative_to(top) for path in top.rglob("*")} for top in (actual, expected)]
        assert files[0] == files[1]
        for path in expected.glob("*.nc"):
            got, wanted = xr.load_dataset(actual / path.name), xr.load_dataset(path)
            xr.testing.assert_identical(got, wanted)


def write_eeg(path, seed, seconds=20, channels=3):
    """Noise and a 10 Hz rhythm at 100 Hz, as `.npy`."""
    rng = np.random.default_rng(seed)
    rhythm = np.sin(2 * np.pi * 10 * np.arange(seconds * 100) / 100)[:, None]
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, (rhythm + rng.laplace(size=(seconds * 100, channels))).astype("f4"))
    return path


def small_study(folder, count=1, config="", **shape):
    for index in range(count):
        write_eeg(folder / f"raw/s{index}.npy", index, **shape)
    rows = [{"path": f"raw/s{index}.npy", "rate_hz": 100} for index in range(count)]
    return write_study(folder, rows, config)
