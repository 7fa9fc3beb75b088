"""A recording as it comes from files, and the ways to move it along a session's clock."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from tracemill.core.recording import Channel, Event, Recording, Segment


@dataclass(frozen=True, eq=False)
class Opened(Recording):
    """A recording, and what its events and its probe need beyond its own channels.

    `triggers` holds the digital channels of every stream, each at its own rate, on the same clock.
    `stored_channels` are the stream's channels before any was dropped, as a probe counts them.
    """

    triggers: tuple[Recording, ...] = ()
    stored_channels: tuple[Channel, ...] = ()


def from_zero(opened: Opened) -> Opened:
    """Start at 0 and keep the gaps. A segment that would overlap goes after the one before it.

    That happens to stored trials and wherever a clock restarts. Events stay on the file's clock.
    """
    opened = retimed(opened, shift_s=-opened.segments[0].start_s)
    segments: list[Segment] = []
    pushed_s = end_s = 0.0
    for segment in opened.segments:
        if not segment.n_samples:
            continue
        start_s = max(segment.start_s + pushed_s, end_s)
        # Jitter moves only this segment; a step back moves all that follow.
        if start_s - segment.start_s - pushed_s > 0.5 * segment.n_samples / opened.rate_hz:
            pushed_s = start_s - segment.start_s
        segments.append(replace(segment, start_s=start_s))
        end_s = start_s + segment.n_samples / opened.rate_hz
    return replace(opened, segments=tuple(segments))


def at_rate(opened: Opened, rate_hz: float) -> Opened:
    """The same samples taken to be at another rate. Events stay on their samples."""
    return replace(retimed(opened, stretch=opened.rate_hz / rate_hz), rate_hz=rate_hz)


def retimed(opened: Opened, stretch: float = 1.0, shift_s: float = 0.0) -> Opened:
    """Every time t becomes t x `stretch` + `shift_s`."""

    def moved(stream: Recording) -> dict:
        segments = (replace(s, start_s=s.start_s * stretch + shift_s) for s in stream.segments)
        return {"segments": tuple(segments), "rate_hz": stream.rate_hz / stretch}

    if stretch == 1 and not shift_s:
        return opened
    events = tuple(
        Event(event.onset_s * stretch + shift_s, event.duration_s * stretch, event.label)
        for event in opened.events
    )
    triggers = tuple(replace(trigger, **moved(trigger)) for trigger in opened.triggers)
    return replace(opened, events=events, triggers=triggers, **moved(opened))


def clipped(events: Iterable[Event], start_s: float, end_s: float) -> list[Event]:
    """The parts of events that lie in a recording. The rest would fall on a neighbouring file."""
    return [
        Event(first, min(event.onset_s + event.duration_s, end_s) - first, event.label)
        if event.onset_s < start_s or event.onset_s + event.duration_s > end_s
        else event
        for event in events
        if (first := max(event.onset_s, start_s)) < end_s
        and event.onset_s + event.duration_s >= start_s
    ]


def end_of(segment: Segment, rate_hz: float) -> float:
    """When a segment's last sample ends, in seconds."""
    return segment.start_s + segment.n_samples / rate_hz
