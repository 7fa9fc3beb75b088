"""The valid time of the processed signal, from that of the raw one, and as it is stored."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from tracemill.core.arrays import Mask
from tracemill.core.recording import Recording
from tracemill.core.variables import quantity
from tracemill.quality.apply import with_valid_time
from tracemill.quality.bad_intervals import ALL_CHANNELS, Rows, make_rows

COLUMNS = {
    "segment": "index of the segment",
    "start": "first sample, within the segment",
    "stop": "sample after the last",
    "channel": "index of the channel, or -1 for all",
}


def resampled_rows(
    rows: Rows, bridged: Mask, raw_hz: float, shape: Recording, ringing: int
) -> Rows:
    """Rows of raw samples as those of `shape`. A gap also takes `ringing` samples on each side."""
    step, reach = raw_hz / shape.rate_hz, ringing * ~bridged
    counts = np.array([segment.n_samples for segment in shape.segments])[rows["segment"]]
    rows = rows.copy()
    rows["start"] = np.maximum(np.floor(rows["start"] / step) - reach, 0)
    rows["stop"] = np.minimum(np.ceil(rows["stop"] / step) + (step != 1) * ~bridged + reach, counts)
    return rows


def erase(store: Any, recording: Recording, rows: Rows) -> None:
    """Make the rows NaN in the store of all segments' samples."""
    firsts = recording.first_samples
    for segment, start, stop, channel, *_ in rows.tolist():
        columns = slice(None) if channel == ALL_CHANNELS else slice(channel, channel + 1)
        store[firsts[segment] + start : firsts[segment] + stop, columns] = np.nan


def describe_rows(rows: Rows, bridged: Mask) -> dict[str, xr.Variable]:
    return {
        **{
            f"lost_{name}": quantity("lost", rows[name], "1", words)
            for name, words in COLUMNS.items()
        },
        "lost_bridged": quantity("lost", bridged.astype("i1"), "1", "1 if a line stands for it"),
    }


def restore_valid_time(
    recording: Recording, variables: Mapping[Any, xr.Variable], exclusion: str
) -> Recording:
    """The signal of an early release has no such rows, and all its time counts."""
    if "lost_start" not in variables:
        return recording
    rows = make_rows(*(variables[f"lost_{name}"].values for name in COLUMNS), 0)  # type: ignore[call-arg]
    recording = with_valid_time(recording, rows, variables["lost_bridged"].values > 0)
    return replace(recording, exclusion=exclusion)
