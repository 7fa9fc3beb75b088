"""What `features.nc` says of its examples: where each lies, and what was left out."""

import numpy as np
import xarray as xr

from tracemill.core.arrays import Floats
from tracemill.core.epochs import Epochs
from tracemill.core.recording import Recording
from tracemill.core.usage import epochs_used, time_used
from tracemill.core.variables import quantity, text
from tracemill.decoding.features.clean_examples import (
    CleanExamples,
    Rows,
)
from tracemill.messages import listed


def file_numbers(recording: Recording, events: xr.Dataset) -> xr.Variable:
    """Each segment's file. Takes share one if they are its sweeps or stored trials.

    The names come from `events`, since the processed signal keeps none.
    """
    named = zip(recording.segments, events["source"].values, strict=True)
    keys = [(segment.row, source or segment.take) for segment, source in named]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return xr.Variable("segment", [numbers[key] for key in keys])


def describe_examples(rows: Rows, trials: Epochs, events: xr.Dataset, rate_hz: float) -> xr.Dataset:
    row, segment, start, stop = rows.T
    of = {name: events[name].values[segment] for name in events if "segment" in events[name].dims}
    idle, known = row < 0, np.maximum(row, 0)
    trial = np.where(idle, trials.trial.max() + 1 + of["take"], trials.trial[known])
    seconds = np.bincount(trials.trial, trials.duration_s)
    dim = "example"
    variables = {
        "start": quantity(dim, of["segment_start"] + start / rate_hz, "s", "start of the example"),
        "stop": quantity(dim, of["segment_start"] + stop / rate_hz, "s", "end of the example"),
        "label": text(dim, np.where(idle, "", trials.condition[known]), "class, if known"),
        "recording_label": text(dim, of["label"], "the sheet's label of the recording"),
        "group": text(dim, of["group"], "group kept together"),
        "given_fold": text(dim, of["fold"], "the sheet's fold"),
        "file": quantity(dim, of["file"], "1", "index of the file"),
        "take": quantity(dim, of["take"], "1", "file, sweep or stored trial"),
        "trial": quantity(dim, trial, "1", "trial or recording that the example is part of"),
        "trial_length": quantity(
            dim, np.where(idle, np.nan, seconds[trials.trial[known]]), "s", "its full length"
        ),
        "source": text(dim, of["source"], "file name"),
        "source_rate_hz": quantity(dim, of["source_rate_hz"], "Hz", "sampling rate of the file"),
    }
    return xr.Dataset(
        coords=variables, attrs={"labels_from": "events" if trials.from_event.any() else "sheet"}
    )


def examples_used(
    trials: Epochs, offered: Rows, clean: Rows, rate_hz: float, measured: Rows, blanked_s: Floats
) -> dict[str, xr.Variable]:
    """The `measured` examples stand for all that are `clean` in the share that is blanked."""
    offered_s, used_s, measured_s = (
        (rows[:, 3] - rows[:, 2]) / rate_hz for rows in (offered, clean, measured)
    )
    used_s = used_s * max(1 - blanked_s.sum() / measured_s.sum(), 0)
    by_trial = epochs_used(trials, (offered[:, 0], offered_s), (clean[:, 0], used_s))
    return time_used(offered_s.sum(), used_s.sum()) | by_trial


def cleaning_notes(recording: Recording, clean: CleanExamples) -> list[str]:
    notes = []
    if clean.share < 1:
        notes.append(f"To avoid excluded time, every example was cut to {clean.share:.0%}.")
    if dropped := np.delete(recording.names, clean.channels).tolist():
        notes.append(f"Left out, as their exclusions cost too many examples: {listed(dropped)}.")
    return notes


def lost_trials(trials: Epochs, rows: Rows) -> list[str]:
    total, kept = len(set(trials.trial)), len(set(trials.trial[rows[:, 0]]))
    if kept == total:
        return []
    name = "trials" if trials.from_event.any() else "recordings"
    return [f"{total - kept} of {total} {name} were left out: too short, or not wholly recorded."]
