"""Put events, labels, groups and folds on the session's clock."""

from tracemill.study.job import Job
from tracemill.study.step import Step

STEP = Step(settings=("channels",), sheet=("trace", "events"))


def main(job: Job) -> object:
    from tracemill.io.events import read_events
    from tracemill.io.session import read_session

    return read_events(job.rows, read_session(job.rows, job.settings.channels))
