"""Sort spikes from the raw files, or take the given ones, and measure each unit."""

from tracemill.pipeline.job import Job
from tracemill.pipeline.step import Step, needs_spikes

STEP = Step(
    settings=("seed", "channels", "preprocess.bad_channels", "spikes"),
    sheet=("trace", "spikes"),
    skip=needs_spikes,
    passes_over="raw",
    memory_mb=lambda facts: facts.n_channels * (5 + facts.duration_s / 1000),
)


def main(job: Job) -> object:
    from tracemill.io.annotations.spikes import read_snippets, read_spikes, read_true_waveforms
    from tracemill.io.read_session import analysed, read_session
    from tracemill.signal.rereference import with_bad_channels
    from tracemill.spikes.compute import sort_spikes

    rows, settings = job.rows, job.settings
    recording = read_session(rows, settings.channels).recording
    bad = settings.preprocess.bad_channels
    return sort_spikes(
        with_bad_channels(analysed(recording), bad) if recording else read_snippets(rows),
        settings.spikes,
        given=read_spikes(rows, recording),
        truth=read_spikes(rows, recording, "true_spikes"),
        true_waveforms=read_true_waveforms(rows),
        seed=settings.seed,
        threads=job.threads,
    )
