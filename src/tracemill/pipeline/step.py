"""What a script declares about its step, and the list of steps."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any, Literal

from tracemill.settings.sheet import Topic
from tracemill.study import paths
from tracemill.study.session_info import SessionInfo

CLEANING = "cleaning"
"""In `reads`: the `components` step, but only when the settings remove components."""
EVERYTHING = "everything"
"""In `reads`: every other step of the session."""


def needs_trace(facts: SessionInfo) -> str | None:
    return None if facts.has_trace else "The session has no continuous trace."


def needs_spikes(facts: SessionInfo) -> str | None:
    if facts.kind == "spikes" or facts.has_spikes:
        return None
    return f"The session's kind is `{facts.kind}`, and the sheet gives no spikes."


@dataclass(frozen=True)
class Step:
    """All that a step depends on besides its code. Each of these goes into its key."""

    reads: tuple[str, ...] = ()
    """Earlier steps. A study-wide step reads these of every session."""
    settings: tuple[str, ...] = ()
    """Sections or single keys, such as `spectra` or `classify.classes`."""
    sheet: tuple[Topic, ...] = ()
    """The groups of columns that it reads, with the files that they name."""
    skip: Callable[[SessionInfo], str | None] = lambda facts: None
    """Why the step does not apply to a session, if it does not."""
    outputs: tuple[str, ...] = ()
    """Relative to its session's folder. By default one artifact, named after the step."""
    scope: Literal["session", "study"] = "session"
    passes_over: Literal["raw", "signal", "figures"] = "signal"
    """What sets its threads and run time."""
    memory_mb: Callable[[SessionInfo], float] = lambda facts: 0
    """What it needs beyond the libraries and a few chunks."""


def script_of(step: str) -> Path:
    return paths.BUNDLE / "scripts" / f"{step}.py"


@cache
def load_script(step: str) -> dict[str, Any]:
    """A script's `STEP` and `main`. Quick, since scripts import their analysis in `main`."""
    return runpy.run_path(str(script_of(step)))


@cache
def all_steps() -> dict[str, Step]:
    """A step for each script, each after those that it reads."""
    names = sorted(path.stem for path in script_of("*").parent.glob("*.py"))
    steps: dict[str, Step] = {name: load_script(name)["STEP"] for name in names}
    analyses = [
        name
        for name, step in steps.items()
        if step.scope == "session" and EVERYTHING not in step.reads
    ]
    aliases = {CLEANING: ["components"], EVERYTHING: analyses}
    earlier = {
        name: [before for read in step.reads for before in aliases.get(read, [read])]
        for name, step in steps.items()
    }
    return {name: steps[name] for name in TopologicalSorter(earlier).static_order()}
