"""What the Snakefile and its rules call."""

import atexit
import gc
import pickle
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from snakemake_interface_common.exceptions import WorkflowError

from tracemill.errors import InputError
from tracemill.io.results.atomic import replacing
from tracemill.pipeline.closing_message import closing_message
from tracemill.pipeline.job import Job
from tracemill.pipeline.plan import Plan, PlannedSession, make_plan
from tracemill.pipeline.provenance.mtime_trigger import Stamp, align_dates
from tracemill.pipeline.provenance.records import is_current
from tracemill.pipeline.resources import Size, size_of
from tracemill.pipeline.status import failures_in, run_job, summarise
from tracemill.pipeline.step import all_steps
from tracemill.pipeline.workers import forkserver
from tracemill.pipeline.workers.locks import hold_study
from tracemill.pipeline.workers.preload import preload_steps
from tracemill.study import paths
from tracemill.study.session_info import SessionInfo

HANDOVER = paths.SCRATCH / "plan"
"""Submitted jobs take the plan from here, so a config that is edited meanwhile changes nothing."""


def open_study(workflow: Any, config: Mapping[str, Any]) -> "Study":
    """Plan the study in the working folder, or in a submitted job take up the plan."""
    preload_steps()
    if not workflow.is_main_process:
        return Study(workflow, pickle.loads(HANDOVER.read_bytes()))
    # Planning and the DAG make many objects that all live on, and collecting them finds nothing.
    gc.set_threshold(1_000_000)
    try:
        return PlannedStudy(workflow, config)
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        raise SystemExit(2) from None


class Study:
    """Answers each rule's questions. The study-wide jobs are those of the session None."""

    def __init__(self, workflow: Any, sessions: dict[str | None, PlannedSession]) -> None:
        self._workflow = workflow
        self._sessions = sessions
        self._alone = False

    def session(self, name: str | None) -> PlannedSession:
        if name not in self._sessions:
            raise WorkflowError(f"{paths.SHEET} has no session '{name}'.")
        return self._sessions[name]

    def inputs(self, step: str) -> Callable[[Any], list[str]]:
        return lambda wildcards: self._inputs(self._job(step, wildcards))

    def threads(self, step: str) -> Callable[[Any], int]:
        return lambda wildcards: self._size(step, wildcards).threads

    def memory_mb(self, step: str) -> Callable[[Any, int], int]:
        return lambda wildcards, attempt: self._size(step, wildcards).memory_mb * 2 ** (attempt - 1)

    def minutes(self, step: str) -> Callable[[Any, int], int]:
        return lambda wildcards, attempt: self._size(step, wildcards).minutes * 2 ** (attempt - 1)

    def group(self, step: str) -> Callable[[Any], str | None]:
        """On a cluster, a session's light steps share one submission."""
        return lambda wildcards: None if self._size(step, wildcards).heavy else "light"

    def run(self, step: str, wildcards: Any, threads: int) -> None:
        try:
            run_job(replace(self._job(step, wildcards), threads=threads))
        except (forkserver.WorkerFailed, forkserver.Interrupted) as failure:
            raise WorkflowError(str(failure)) from None

    def refuse(self, wildcards: Any) -> None:
        """Fail as a job, so that the other sessions carry on and the exit code is not 0."""
        problems = "\n".join(self.session(wildcards.session).problems)
        paths.log_of(wildcards.session, "unreadable").write_text(f"{problems}\n", "utf-8")
        raise WorkflowError(problems)

    def targets(self, wildcards: Any) -> list[str]:
        """Every step's output, so that a missing one is made again even if later ones exist."""
        jobs = [job for session in self._sessions.values() for job in session.jobs.values()]
        return [str(job.outputs[0]) for job in jobs]

    def sessions_with(self, step: str) -> list[str]:
        """The sessions that a step applies to, for users' own rules."""
        return [name for name, session in self._sessions.items() if name and step in session.jobs]

    def summarise(self) -> None:
        """Only the run that planned the study sums it up."""

    def _inputs(self, job: Job) -> list[str]:
        # Inside a shared submission no profile applies, and each step would start a Snakemake.
        if self._workflow.remote_exec:
            self._workflow.execution_settings.use_threads = True
        return [str(path) for path in job.inputs.values()]

    def _job(self, step: str, wildcards: Any) -> Job:
        session = self.session(wildcards.get("session"))
        if step not in session.jobs:
            reason = session.skipped.get(step) or "\n".join(session.problems)
            raise WorkflowError(f"`{step}` cannot run for {session.name}. {reason}")
        return session.jobs[step]

    def _size(self, step: str, wildcards: Any) -> Size:
        session = self.session(wildcards.get("session"))
        return size_of(all_steps()[step], session.facts, session.settings, self._alone)


class PlannedStudy(Study):
    """The study as the process that the user started sees it."""

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        for_real = not workflow.output_settings.dryrun
        if for_real:
            hold_study()
        self.plan: Plan = make_plan(config)
        jobs = self.plan.study_jobs()
        facts = SessionInfo("study", n_segments=len(self.plan.sessions))
        whole = PlannedSession("the study", [], self.plan.settings, [], facts=facts, jobs=jobs)
        super().__init__(workflow, dict([*self.plan.sessions.items(), (None, whole)]))
        every_job = [job for session in self._sessions.values() for job in session.jobs.values()]
        self._current = {id(job) for job in every_job if is_current(job)}
        due = {job.session for job in every_job if id(job) not in self._current}
        self._alone = len(due - {None}) == 1
        self._idle = not due and len(self.plan.readable) == len(self.plan.sessions)
        align_dates(job for job in every_job if id(job) in self._current)
        if for_real:
            with replacing(HANDOVER) as partial:
                partial.write_bytes(pickle.dumps(self._sessions))
        atexit.register(self._close)

    def summarise(self) -> None:
        self._idle = False
        try:
            summarise(self.plan)
        except (forkserver.WorkerFailed, forkserver.Interrupted, OSError) as failure:
            print(f"{paths.INDEX} could not be written. {failure}", file=sys.stderr)

    def _inputs(self, job: Job) -> list[str]:
        inputs = super()._inputs(job)
        if job.step == "index":
            broken = [name for name, session in self.plan.sessions.items() if session.problems]
            inputs += [str(paths.folder_of(name) / "readable") for name in broken]
        if id(job) not in self._current:
            self._stamp.outdate(job.outputs)
            inputs.append(str(self._stamp))
        return inputs

    @cached_property
    def _stamp(self) -> Stamp:
        return Stamp()

    def _close(self) -> None:
        if self._workflow.executor_plugin is not None and not self._workflow.dryrun:
            failures = {} if self._idle else failures_in(self.plan)
            print(closing_message(self.plan, failures), file=sys.stderr)
        gc.freeze()  # spares the interpreter's last collections, which take half a second
