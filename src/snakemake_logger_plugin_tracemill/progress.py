"""What a run has done so far, and the lines that say so."""

import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field

STUDY = "study"
"""Stands in for the session's name on a step that has none."""
LAST_STEP = "report"
TARGET_RULE = "all"

FEW_JOBS = 60
"""Up to this many, a line for each step is still easy to read."""
SLOW_STEP_S = 30.0
"""In a larger run, only a step that took this long gets a line of its own."""
NAMES_LISTED = 6


@dataclass(frozen=True)
class Job:
    session: str
    step: str
    started: float = field(default_factory=time.monotonic)

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self.started


class Progress:
    """The jobs of one run. With `brief`, a session's steps always share one line."""

    def __init__(self, brief: bool) -> None:
        self.brief = brief
        self.total = self.done = 0
        self.order: list[str] = []
        self.running: dict[int, Job] = {}
        self.lock = threading.Lock()
        self._untold: dict[str, list[tuple[str, float]]] = defaultdict(list)

    def start(self, job_id: int, session: str | None, step: str) -> None:
        if step != TARGET_RULE:
            with self.lock:
                self.running[job_id] = Job(session or STUDY, step)

    def finish(self, job_id: int) -> list[str]:
        """The lines to print, now that this job has succeeded."""
        job = self.drop(job_id)
        if job is None:
            return []
        self.done += 1
        self._untold[job.session].append((job.step, job.elapsed_s))
        singly = not self.brief and (self.total <= FEW_JOBS or job.elapsed_s > SLOW_STEP_S)
        due = singly or job.step == LAST_STEP or job.session == STUDY
        return [self._tell(job.session)] if due else []

    def drop(self, job_id: int) -> Job | None:
        with self.lock:
            return self.running.pop(job_id, None)

    def remainder(self) -> list[str]:
        """Lines for the sessions that finished some steps but not their last."""
        return [self._tell(session) for session in list(self._untold)]

    def by_session(self) -> dict[str, list[Job]]:
        """The running jobs, the oldest first. Another thread may call this."""
        sessions = defaultdict(list)
        with self.lock:
            for job in self.running.values():
                sessions[job.session].append(job)
        return sessions

    def plan(self) -> list[str]:
        """A dry run's jobs, with one line for all the sessions that need the same steps."""
        sessions = self.by_session()
        order = list(dict.fromkeys([*self.order, *(job.step for job in self.running.values())]))
        study = sessions.pop(STUDY, [])
        alike = defaultdict(list)
        for session, jobs in sorted(sessions.items()):
            alike[", ".join(sorted({job.step for job in jobs}, key=order.index))].append(session)
        lines = [f"  {_names(names)}: {steps}" for steps, names in alike.items()]
        if study:
            lines.append(f"  {STUDY}: {', '.join(dict.fromkeys(job.step for job in study))}")
        count = len(self.running)
        heading = (
            f"Dry run: {count} step{'s' * (count != 1)} would run. `tracemill check` says why."
        )
        return [heading, *lines] if lines else []

    def _tell(self, session: str) -> str:
        steps, seconds = zip(*self._untold.pop(session), strict=True)
        counter = f"[{self.done:>{len(str(self.total))}}/{self.total}]"
        return f"{counter} {session}: {', '.join(steps)} ({clock(sum(seconds))})"


def clock(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    return f"{seconds // 60:.0f} min {int(seconds % 60)} s"


def _names(names: list[str]) -> str:
    if len(names) <= NAMES_LISTED:
        return ", ".join(names)
    return f"{', '.join(names[:NAMES_LISTED])} and {len(names) - NAMES_LISTED} more sessions"
