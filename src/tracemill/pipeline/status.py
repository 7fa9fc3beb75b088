"""Running a planned job, and telling from the records how each session stands."""

import contextlib
from typing import Any

from tracemill.pipeline.job import Job
from tracemill.pipeline.plan import Plan, PlannedSession
from tracemill.pipeline.provenance.records import failure_of, is_current, write_record
from tracemill.pipeline.workers import forkserver
from tracemill.study import paths

UNFINISHED = "It has not finished yet. Run `tracemill run` again."


def run_job(job: Job) -> None:
    """Raises WorkerFailed after recording the cause."""
    log = paths.log_of(job.session, job.step)
    log.parent.mkdir(parents=True, exist_ok=True)
    try:
        forkserver.call("tracemill.pipeline.workers.execute:execute", job, log=log)
    except forkserver.WorkerFailed as failure:
        with contextlib.suppress(OSError):  # the disk may be full
            write_record(job, failure=str(failure))
            with log.open("a", encoding="utf-8") as file:
                print(f"{job.step} failed: {failure}", file=file)
        raise


def failure_in(session: PlannedSession) -> dict[str, Any] | None:
    """The step, cause and log of what stopped a session, and the steps that did finish."""
    finished = [step for step, job in session.jobs.items() if is_current(job)]
    waiting = [step for step in session.jobs if step not in finished]
    failed = [(step, cause) for step in waiting if (cause := failure_of(session.jobs[step]))]
    if session.problems:
        failed = [("unreadable", "\n".join(session.problems))]
    if failed:
        step, cause = failed[0]
        log = paths.log_of(session.name, step).relative_to(paths.RESULTS)
        return {"step": step, "cause": cause, "log": str(log), "finished": finished}
    return {"step": waiting[0], "cause": UNFINISHED, "finished": finished} if waiting else None


def failures_in(plan: Plan) -> dict[str, dict[str, Any]]:
    found = {name: failure_in(session) for name, session in plan.sessions.items()}
    return {name: failure for name, failure in found.items() if failure}


def summarise(plan: Plan) -> None:
    """After a failed run, make the study-wide results from what did finish."""
    failures = failures_in(plan)

    def usable(job: Job) -> bool:
        return is_current(job) and not (job.step == "report" and job.session in failures)

    if all(failure["cause"] != UNFINISHED for failure in failures.values()):
        for name, job in plan.study_jobs(usable).items():
            if name != "index" and not is_current(job) and not failure_of(job):
                with contextlib.suppress(forkserver.WorkerFailed):  # the index gives the cause
                    run_job(job)
    index = plan.study_jobs(usable)["index"]
    index.provenance.failures.update(failures)
    if not is_current(index):
        run_job(index)
