"""Put events, labels, groups and folds on the session's clock."""

from tracemill.pipeline.job import Job
from tracemill.pipeline.step import Step

STEP = Step(settings=("channels", "epochs"), sheet=("trace", "events"))


def main(job: Job) -> object:
    from tracemill.io.annotations.events import read_events
    from tracemill.io.read_session import read_session

    return read_events(
        job.rows, read_session(job.rows, job.settings.channels).recording, job.settings.epochs
    )
