"""Opening everything that a session names, without analysing it. This runs in a worker."""

from collections import Counter
from collections.abc import Callable

from tracemill.errors import InputError, NotApplicable
from tracemill.io.annotations.events import read_events
from tracemill.io.annotations.spikes import read_spikes, read_true_waveforms
from tracemill.io.annotations.stimulus import read_stimulus
from tracemill.io.read_session import analysed, read_session
from tracemill.settings.config import Settings
from tracemill.settings.sheet import Row
from tracemill.signal.preprocess import plan_preprocessing


def inspect_session(rows: list[Row], settings: Settings) -> dict[str, list[str]]:
    """Counts of the session's `events` and `labels`, and the `problems` of its other inputs."""
    recording = read_session(rows, settings.channels).recording
    found: dict[str, list[str]] = {"events": [], "labels": [], "problems": []}

    def count_events() -> None:
        events = read_events(rows, recording, settings.epochs)
        labels = dict(zip(events["take"].values, events["label"].values, strict=True))
        found["events"] = _counted(list(events["trial_type"].values))
        found["labels"] = _counted([label for label in labels.values() if label])

    checks: list[Callable[[], object]] = [
        count_events,
        lambda: read_stimulus(rows, recording),
        lambda: read_spikes(rows, recording),
        lambda: read_spikes(rows, recording, "true_spikes"),
        lambda: read_true_waveforms(rows),
        lambda: recording and plan_preprocessing(analysed(recording), settings.preprocess),
    ]
    for check in checks:
        try:
            check()
        except (InputError, OSError) as error:
            found["problems"].append(str(error))
        except NotApplicable:
            continue
    return found


def _counted(names: list[str]) -> list[str]:
    return [f"{name} ({count:,})" for name, count in Counter(names).most_common()]
