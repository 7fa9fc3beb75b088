"""The lines that end a run."""

from typing import Any

from tracemill.pipeline.outcome.status import UNFINISHED
from tracemill.pipeline.plan import Plan
from tracemill.pipeline.provenance.records import read_record
from tracemill.pipeline.step import all_steps
from tracemill.study import paths


def closing_message(plan: Plan, failures: dict[str, dict[str, Any]]) -> str:
    """How many sessions are done, each failure with its cause and log, and where the index is."""
    failed = {name: item for name, item in failures.items() if item["cause"] != UNFINISHED}
    total = len(plan.sessions)
    counts = [f"{total - len(failures)} of {total} session{'s' * (total != 1)} up to date"]
    counts += [f"{len(failed)} failed"] * bool(failed)
    counts += [f"{len(failures) - len(failed)} still to run"] * (len(failures) > len(failed))
    lines = ["", f"{', '.join(counts)}."]
    for name, failure in failed.items():
        step = (
            "cannot be read" if failure["step"] == "unreadable" else f"failed at {failure['step']}"
        )
        lines += _described(f"{name} {step}", failure["cause"], paths.RESULTS / failure["log"])
    for step in (name for name, declared in all_steps().items() if declared.rule.study_wide):
        if cause := read_record(None, step).get("failure"):
            lines += _described(f"The study's {step} step failed", cause, paths.log_of(None, step))
    if paths.INDEX.exists():
        lines.append(f"Report: {paths.INDEX.absolute()}")
    return "\n".join(lines)


def _described(title: str, cause: str, log: object) -> list[str]:
    return [f"{title}:", *(f"  {line}" for line in cause.splitlines()), f"  Log: {log}"]
