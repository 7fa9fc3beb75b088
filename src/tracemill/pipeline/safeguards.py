"""What is settled before a run: whose files lie at its paths, and which pages are out of date."""

import shutil
from collections.abc import Collection
from pathlib import Path

from tracemill.errors import InputError
from tracemill.pipeline.job import outputs_of
from tracemill.pipeline.plan import Plan, PlannedSession
from tracemill.pipeline.provenance.hash_cache import Cache
from tracemill.pipeline.provenance.ownership import (
    adopt_figures,
    foreign_files,
    foreign_in_session,
    is_foreign_log,
)
from tracemill.pipeline.provenance.page_marks import set_mark
from tracemill.pipeline.provenance.raw_files import unnoted
from tracemill.pipeline.provenance.records import is_current, read_record, save_record
from tracemill.pipeline.resources import disk_bytes
from tracemill.pipeline.step import all_steps
from tracemill.study import paths


def files_in_the_way(plan: Plan, current: Collection[Path] = ()) -> list[str]:
    """A problem for each file that a run would replace, and that Tracemill did not write.

    `current` holds the main outputs that are known to match their records.
    """
    cache = Cache("outputs")
    found = [path for name in plan.sessions for path in foreign_in_session(name)]
    for session in plan.readable:
        for step, job in session.jobs.items():
            if len(job.outputs) > 1 or job.outputs[0] not in current:
                found += foreign_files(session.name, step, cache)
            elif is_foreign_log(log := paths.log_of(session.name, step)):
                found.append(log)
    for step, declared in all_steps().items():
        found += foreign_files(None, step, cache) if declared.rule.study_wide else ()
    cache.save()
    return [
        f"{path} was not written by Tracemill, or has been edited since, and a run would replace "
        "it. Move, rename or delete it."
        for path in dict.fromkeys(found)
    ]


def mark_pages(plan: Plan, current: Collection[Path]) -> None:
    """Done first, so that a run which fails or is killed leaves no old page looking current."""
    for name in [*plan.sessions, None]:
        step = "report" if name else "index"
        page = outputs_of(name, step)[0]
        if page in current:
            set_mark(page, False)
        elif page not in foreign_files(name, step):
            adopt_figures(page, paths.folder_of(name) / "figures")
            set_mark(page, True)


def distrust_study(plan: Plan, current: Collection[Path]) -> None:
    """A large file with no note may not be the one that a study-wide result was made from."""
    every = (job for session in plan.readable for job in session.jobs.values())
    jobs = (job for job in every if job.outputs[0] not in current)
    if any(unnoted(str(job.session), job.provenance.files) for job in jobs):
        for step, job in plan.study_jobs().items():
            if is_current(job):
                save_record(None, step, read_record(None, step) | {"key": ""})


class DiskBudget:
    """The room for the sessions whose signal is to be written."""

    def __init__(self) -> None:
        self._free = shutil.disk_usage(paths.RESULTS if paths.RESULTS.exists() else ".").free
        self._needed: dict[str, float] = {}
        self._total = 0.0

    def reserve(self, session: PlannedSession) -> None:
        """Raises InputError once there is too little. What is replaced gives its room back."""
        if session.name in self._needed:
            return
        old = session.jobs["signal"].outputs[0]
        freed = old.stat().st_size if old.is_file() else 0
        self._needed[session.name] = disk_bytes(session.info, session.settings) - freed
        self._total += self._needed[session.name]
        if self._total > self._free:
            largest = max(self._needed, key=self._needed.__getitem__)
            raise InputError(
                f"Nothing was run: {paths.RESULTS} needs at least {self._total / 1e6:,.0f} MB more "
                f"space, and its disk has {self._free / 1e6:,.0f} MB free. The session '{largest}' "
                f"needs {self._needed[largest] / 1e6:,.0f} MB. Free some, or lower "
                "`preprocess.rate_hz`."
            )
