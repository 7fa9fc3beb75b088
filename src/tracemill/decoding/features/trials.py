"""The trials or recordings of a session, and the class of each."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tracemill.settings.steps.classify import ClassifySettings

MARKER_TRIAL_S = 1.0
"""An event with no duration starts a trial this long, which holds an evoked response."""

HOUSEKEEPING = re.compile(r"(BAD[_ ].*|(EDGE )?boundary|New Segment.*|)", re.DOTALL)
"""Annotations that acquisition and cleaning software writes. They are no classes unless named."""


@dataclass(frozen=True, eq=False)
class Intervals:
    """Stretches in session seconds. Those that share a `trial` are parts of one recording.

    `label` is "" where there is none. `rigid` ones are of use only at their full length.
    """

    start_s: NDArray[np.float64]
    stop_s: NDArray[np.float64]
    label: NDArray[np.str_]
    trial: NDArray[np.int64]
    origin: Literal["events", "sheet"]
    rigid: bool = False


def choose_intervals(events: xr.Dataset, settings: ClassifySettings) -> Intervals:
    """Events if they hold the classes, else the recordings, labelled or not.

    Two labels in the sheet outrank the events, and one outranks a single type of event: a file
    labelled "eyes open" may well carry one annotation that says "rest". A single type of
    event is a class only if it is asked for or fills most of the session.
    """
    types, labels = events["trial_type"].values.astype(str), events["label"].values.astype(str)
    if settings.classes:
        wanted = np.isin(types, settings.classes)
        labels = labels[np.isin(labels, settings.classes)]
    else:
        wanted = np.array([not HOUSEKEEPING.fullmatch(name) for name in types], bool)
    lasting = wanted & (events["duration"].values > 0)
    if not (settings.trial_s or settings.classes) and len(set(types[lasting])) >= 2:
        wanted = lasting
    n_labels, n_types = len(set(labels) - {""}), len(set(types[wanted]))
    recorded_s = np.sum(events["segment_stop"].values - events["segment_start"].values)
    fills = events["duration"].values[wanted].sum() > recorded_s / 2
    one_type_counts = n_labels == 0 and (settings.trial_s or settings.classes or fills)
    if n_labels < 2 and (n_types >= 2 or (n_types == 1 and one_type_counts)):
        return _trials(events.isel(event=wanted), settings)
    return _recordings(events, settings)


def _trials(events: xr.Dataset, settings: ClassifySettings) -> Intervals:
    onset, duration = events["onset"].values, events["duration"].values
    label, trial = events["trial_type"].values.astype(str), np.arange(len(onset))
    if not settings.trial_s and (duration > 0).all():
        return Intervals(onset, onset + duration, label, trial, "events")
    # Where only some classes have durations, a length of their own would give the class away.
    spacing = np.diff(np.unique(onset))
    usual_s = float(np.median(spacing)) if len(spacing) else MARKER_TRIAL_S
    first, last = settings.trial_s or (0.0, min(MARKER_TRIAL_S, usual_s))
    return Intervals(onset + first, onset + last, label, trial, "events", rigid=True)


def _recordings(events: xr.Dataset, settings: ClassifySettings) -> Intervals:
    label = events["label"].values.astype(str)
    if settings.classes and np.isin(label, settings.classes).any():
        keep = np.isin(label, [*settings.classes, ""])
        events, label = events.isel(segment=keep), label[keep]
    start, stop = events["segment_start"].values, events["segment_stop"].values
    take = events["take"].values
    stored_trials = len(set(take)) > 1 and not events.sizes["event"]
    if settings.trial_s and stored_trials and settings.trial_s[0] >= 0:
        first, last = settings.trial_s
        return Intervals(start + first, np.minimum(start + last, stop), label, take, "sheet")
    return Intervals(start, stop, label, take, "sheet")
