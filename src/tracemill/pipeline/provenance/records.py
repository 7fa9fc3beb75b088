"""The record beside each result: its key, what went into it, and how the job ended.

A job deletes its record first and writes it last, so a record that matches proves a whole result.
"""

import json
from pathlib import Path
from typing import Any

import tracemill
from tracemill.io.results.atomic import write_text
from tracemill.pipeline.job import Job
from tracemill.study import paths

Record = dict[str, Any]


def record_path(session: str | None, step: str) -> Path:
    return paths.folder_of(session) / f"records/{step}.json"


def read_record(session: str | None, step: str) -> Record:
    """Empty where the step has left none."""
    try:
        record: Record = json.loads(record_path(session, step).read_bytes())
    except (OSError, ValueError):
        return {}
    return record


def write_record(job: Job, **outcome: Any) -> None:
    """`outcome` is the job's `metrics` and its main output's `size`, or else its `failure`."""
    record = {
        "key": job.key,
        "version": tracemill.__version__,
        "provenance": vars(job.provenance),
        **outcome,
    }
    write_text(record_path(job.session, job.step), json.dumps(record, indent=1))


def is_current(job: Job) -> bool:
    record = read_record(job.session, job.step)
    main, *others = job.outputs
    try:
        whole = record.get("size") == main.stat().st_size
    except OSError:
        return False
    return whole and record["key"] == job.key and all(path.exists() for path in others)


def failure_of(job: Job) -> str | None:
    """Why this very job failed when it last ran, if it did."""
    record = read_record(job.session, job.step)
    return record.get("failure") if record.get("key") == job.key else None
