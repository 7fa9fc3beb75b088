"""The stimulus of a session, as a recording whose channels are its features."""

from collections.abc import Sequence
from dataclasses import replace

from tracemill.core.events import same_clock
from tracemill.core.recording import Recording, Segment
from tracemill.errors import InputError
from tracemill.io.annotations.frame_times import at_own_times
from tracemill.io.assemble.retime import at_rate, end_of
from tracemill.io.assemble.row_offsets import Placement, distinct_rows, placements
from tracemill.io.read_errors import Unstated
from tracemill.io.read_file import open_file, selecting
from tracemill.io.readers.generic.containers import holds_variables
from tracemill.settings.channels import ChannelSettings
from tracemill.settings.sheet import Row, split_reference


def read_stimulus(rows: Sequence[Row], recording: Recording | None) -> Recording | None:
    """The rows' stimuli on the session's clock; else the recording's own stimulus channels.

    With no trace, the rows' stimuli follow one another.
    """
    if not distinct_rows(rows, "stimulus"):
        channels = recording.channels if recording else ()
        own = [index for index, channel in enumerate(channels) if channel.role == "stimulus"]
        return _as_features(recording.select(own)) if recording and own else None
    return _shown(rows, recording)[0]


def stimulus_placements(rows: Sequence[Row]) -> list[Placement]:
    """Where each row lies in a session with no trace, whose clock is that of its stimuli."""
    if not distinct_rows(rows, "stimulus"):
        return placements(rows, None)
    stimulus, started = _shown(rows, None)
    return placements(started, stimulus)


def _shown(rows: Sequence[Row], recording: Recording | None) -> tuple[Recording, list[Row]]:
    """The stimulus, and the rows with the `stimulus_start_s` that each turned out to have."""
    given, placed, rows = distinct_rows(rows, "stimulus"), placements(rows, recording), list(rows)
    stimuli: list[Recording] = []
    for index in given:
        row, opened = rows[index], _open(rows[index], placed[index])
        if row.stimulus_start_s is None:
            start_s = _own_start(opened, placed[index], recording)
            rows[index] = row.model_copy(update={"stimulus_start_s": start_s})
        opened = at_own_times(opened, stimuli[0].rate_hz if stimuli else None)
        stimuli.append(at_rate(opened, opened.rate_hz / placed[index].clock_ratio))
    first = stimuli[0]
    segments: list[Segment] = []
    for index, stimulus in zip(given, stimuli, strict=True):
        if not same_clock(stimulus.rate_hz, first.rate_hz) or stimulus.names != first.names:
            raise InputError(
                f"{rows[index].stimulus} differs from {rows[given[0]].stimulus} in its rate or "
                "its features. Give the two separate sessions."
            )
        segments += _placed(stimulus, rows[index], index, placed[index], segments, recording)
    return _as_features(replace(first, segments=tuple(segments))), rows


def _own_start(stimulus: Recording, placement: Placement, recording: Recording | None) -> float:
    """When the first frame was shown, from the row's first sample; 0 if the file does not say.

    Where the trace has time stamps too, they may be the clock that the stimulus counts on.
    """
    first = stimulus.segments[0]
    if first.stamps is None:
        return 0.0
    start_s = float(first.stamps(0, 1)[0])
    if not (recording and placement.segments and (trace := placement.segments[0].stamps)):
        return start_s
    lasts_s = end_of(placement.segments[-1], recording.rate_hz) - placement.start_s
    shown_s = end_of(stimulus.segments[-1], stimulus.rate_hz)

    def overlap_s(delay_s: float) -> float:
        return round(min(delay_s + shown_s, lasts_s) - max(delay_s, 0), 6)

    shared_s = start_s - float(trace(0, 1)[0])
    return shared_s if overlap_s(shared_s) >= overlap_s(start_s) / 2 else start_s


def _open(row: Row, placement: Placement) -> Recording:
    """A stimulus is time by features, or stored trial by trial where the recording is."""
    path, selected = split_reference(row.stimulus or "")
    described = selecting(Row(rate_hz=row.stimulus_rate_hz, kind="generic"), path, selected)
    layout = row.layout if "trial" in (row.layout or "") else None
    try:
        stimulus = open_file(
            path, described.model_copy(update={"layout": layout}), ChannelSettings()
        )
    except Unstated as error:
        fixes = {
            "rate_hz": "does not give its rate. Fill `stimulus_rate_hz` in the sheet.",
            "layout": "has unclear axes. Save it as time by features.",
            "dtype": "has no header. Save it as NumPy, MATLAB, text or sound.",
        }
        if error.columns[-1] in fixes:
            raise InputError(f"The stimulus {path} {fixes[error.columns[-1]]}") from error
        raise
    lengths = [segment.n_samples for segment in placement.segments]
    in_trace_file = path == split_reference(row.path or "")[0] and holds_variables(path)
    if in_trace_file and not row.stimulus_rate_hz and stimulus.n_samples != sum(lengths):
        raise InputError(
            f"{row.stimulus} is not as long as the trace, so the file's rate may not be its own. "
            "Fill `stimulus_rate_hz` in the sheet."
        )
    if layout and len(stimulus.segments) not in (1, len(lengths)):
        raise InputError(
            f"{row.stimulus} has {len(stimulus.segments)} trials and the recording has "
            f"{len(lengths)}. Store both in the layout `{layout}`."
        )
    return stimulus


def _placed(
    stimulus: Recording,
    row: Row,
    index: int,
    placement: Placement,
    before: list[Segment],
    recording: Recording | None,
) -> list[Segment]:
    """One row's segments on the session's clock, cut where its recording ends."""
    end_s = end_of(before[-1], stimulus.rate_hz) if before else 0.0
    delay_s = (row.stimulus_start_s or 0.0) * placement.clock_ratio
    origin_s = placement.start_s if placement.segments else end_s
    starts = [origin_s + segment.start_s for segment in stimulus.segments]
    stops = [float("inf")] * len(starts)
    takes = [before[-1].take + 1 + s.take if before else s.take for s in stimulus.segments]
    if recording and placement.segments:
        ends = [end_of(segment, recording.rate_hz) for segment in placement.segments]
        if len(starts) == len(ends) > 1:
            starts, stops = [segment.start_s for segment in placement.segments], ends
        elif placement.segments[-1] is not recording.segments[-1]:
            stops = [ends[-1]] * len(starts)
    placed = []
    for segment, start_s, stop_s, take in zip(stimulus.segments, starts, stops, takes, strict=True):
        room = (stop_s - start_s - delay_s) * stimulus.rate_hz + 1e-6
        if (n_samples := int(min(segment.n_samples, room))) > 0:
            placed.append(
                replace(
                    segment, start_s=start_s + delay_s, n_samples=n_samples, take=take, row=index
                )
            )
    if recording and placement.segments:
        lasts_s = ends[-1] - origin_s
        early = placed and end_of(placed[-1], stimulus.rate_hz) <= origin_s
        if not placed or early or delay_s >= lasts_s:
            raise InputError(
                f"{row.stimulus} starts at {delay_s:g} s and {'ends' if early else 'so'} "
                f"{'before its recording starts' if early else 'after its recording ends'}, which "
                f"lasts {lasts_s:g} s. Set `stimulus_start_s`, from the recording's first sample."
            )
    return placed


def _as_features(stimulus: Recording) -> Recording:
    """Every channel is a feature, whatever its name suggests."""
    channels = tuple(replace(channel, role="stimulus") for channel in stimulus.channels)
    return Recording(channels, stimulus.rate_hz, stimulus.segments, format=stimulus.format)
