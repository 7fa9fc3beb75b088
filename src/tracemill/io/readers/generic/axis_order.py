"""From bare arrays and a `layout` to channels and segments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracemill.core.recording import Channel, Recording, Scale
from tracemill.errors import InputError
from tracemill.io.assemble.timestamps import Clock, unix_date
from tracemill.io.lazy_arrays import Stored, as_vector, is_vector, time_major
from tracemill.io.limits import MAX_CHANNELS, MAX_SEGMENTS, refuse_past
from tracemill.io.read_errors import Unstated
from tracemill.io.readers.generic.containers import shape_text

CHANNELS_AS_ROWS = 200
"""Rows this many times longer than they are numerous are channels. Trials are seldom so long."""
WIDEST_SAMPLE = 1024
"""A longer vector is one channel, whichever way it lies and whatever the `layout` says."""


@dataclass(frozen=True)
class Block:
    """An array and the names of its axes, out of `trial`, `time` and `channel`."""

    array: Stored
    axes: tuple[str, ...]

    def size(self, axis: str) -> int:
        return self.array.shape[self.axes.index(axis)] if axis in self.axes else 1

    def load(self, trial: int, start: int, stop: int) -> NDArray[Any]:
        """Samples of one trial, shaped (time, channel)."""
        places = {"trial": trial, "time": slice(start, stop), "channel": slice(None)}
        values = np.asarray(self.array[tuple(places[axis] for axis in self.axes)])
        if "channel" not in self.axes:
            return values[:, None]
        time_first = self.axes.index("time") < self.axes.index("channel")
        return time_major(values.T if time_first else values)


def arrange(array: Stored, layout: str | None, source: object, n_times: int = 0) -> Block:
    """Name an array's axes. `n_times` is the length of the file's time vector, if it has one."""
    shape = array.shape
    if 0 in shape or max(shape) < 2:
        raise InputError(f"{source} holds no run of samples. Is it the right file?")
    axes = tuple(layout.split(",")) if layout else ()
    is_one_sample = max(shape) <= WIDEST_SAMPLE and ("channel", max(shape)) in zip(
        axes, shape, strict=False
    )
    if is_vector(array) and not (is_one_sample and len(axes) == len(shape)):
        return Block(as_vector(array), ("time",))
    if len(axes) == len(shape):
        return Block(array, axes)
    if not layout and len(shape) == 2:
        rows, columns = shape
        if n_times == rows != columns or (rows > columns and n_times != columns):
            return Block(array, ("time", "channel"))
        if columns >= CHANNELS_AS_ROWS * rows:
            return Block(array, ("channel", "time"))
    choices = {
        2: "`channel,time`, `trial,time` or `time,channel`",
        3: "`trial,channel,time`, `trial,time,channel`, `channel,time,trial` or "
        "`spike,channel,time`",
    }
    if len(shape) not in choices:
        raise InputError(f"{source} is {shape_text(array)}. Save an array of at most three axes.")
    raise Unstated(
        f"{source} is {shape_text(array)}, and "
        f"{f'`{layout}` does not fit that' if layout else 'its axes are unclear'}. "
        f"Set `layout` to {choices[len(shape)]}.",
        "layout",
    )


def array_recording(
    blocks: Sequence[Block], clock: Clock, path: Path, channels: Sequence[Channel] = ()
) -> Recording:
    """Blocks side by side as channels. Each trial is a take, and follows the one before."""
    n_trials, n_times = blocks[0].size("trial"), blocks[0].size("time")
    if any((block.size("trial"), block.size("time")) != (n_trials, n_times) for block in blocks):
        shapes = ", ".join(shape_text(block.array) for block in blocks[:10])
        raise InputError(f"{path}: the arrays differ in length ({shapes}). Choose ones that match.")
    count = sum(block.size("channel") for block in blocks)
    refuse_past(MAX_CHANNELS, count, "channels", path, "Is its `layout` right?")
    refuse_past(MAX_SEGMENTS, n_trials, "trials", path, "Is its `layout` right?")
    scale = Scale.uniform(count)
    segments = tuple(
        segment
        for trial in range(n_trials)
        for segment in clock.segments(partial(_load, blocks, trial), scale, take=trial)
    )
    notes = clock.notes
    if blocks[0].axes == ("channel", "time"):
        notes += (f"Its {count} rows are read as channels.",)
    named = tuple(channels) or tuple(Channel(f"ch{index}") for index in range(count))
    date = unix_date(float(clock.starts_s[0]))
    return Recording(named, clock.rate_hz, segments, notes=notes, start_time=date)


def _load(blocks: Sequence[Block], trial: int, start: int, stop: int) -> NDArray[Any]:
    parts = [block.load(trial, start, stop) for block in blocks]
    return parts[0] if len(parts) == 1 else np.hstack(parts)
