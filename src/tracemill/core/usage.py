"""The share of the time and of the trials that a result used, overall and by condition.

A share is of what the result would have used with nothing left out, so a clean recording gives 1.
"""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tracemill.core.arrays import Array, Indices
from tracemill.core.epochs import Epochs
from tracemill.core.variables import metric, quantity, text
from tracemill.errors import NotApplicable

TOO_LITTLE_LEFT = "Too little valid time is left"
"""Opens the reason of a step that exclusions left with nothing. The report does not pass it."""


def too_little_left(why: str) -> NotApplicable:
    return NotApplicable(f"{TOO_LITTLE_LEFT}: {why}.")


def time_used(offered_s: float, used_s: ArrayLike) -> dict[str, xr.Variable]:
    """`share_time_used`. `used_s` is one number, or one for each channel or unit."""
    share = min(float(np.mean(np.asarray(used_s))) / offered_s, 1.0) if offered_s else 1.0
    return {"share_time_used": metric(round(share, 6), "1", "share of the time that was used")}


def trials_used(
    condition: ArrayLike, offered_s: ArrayLike, used_s: ArrayLike
) -> dict[str, xr.Variable]:
    """`share_trials_used`, and each condition's trials and shares along `used_condition`.

    Each argument has an entry for each trial, and `used_s` may have a row for each channel or unit.
    A trial is used if any of it is. Those with no condition or with nothing to offer do not count.
    """
    labels = np.asarray(condition, str)
    offered = np.broadcast_to(np.asarray(offered_s, np.float64), labels.shape)
    counted = (labels != "") & (offered > 0)
    if not counted.any():
        return {}
    used, offered = np.atleast_2d(np.asarray(used_s))[:, counted], offered[counted]
    names, owner, counts = np.unique(labels[counted], return_inverse=True, return_counts=True)
    kept = np.bincount(owner, (used > 0).mean(axis=0))
    time = np.minimum(np.bincount(owner, used.mean(axis=0)) / np.bincount(owner, offered), 1)
    dim = "used_condition"
    return {
        "share_trials_used": metric(kept.sum() / counts.sum(), "1", "share of the trials used"),
        dim: text(dim, names, "condition"),
        "condition_trials": quantity(dim, counts, "1", "trials before any was left out"),
        "condition_trials_used": quantity(dim, kept / counts, "1", "share of its trials used"),
        "condition_time_used": quantity(dim, time.round(6), "1", "share of its time used"),
    }


def epochs_used(
    epochs: Epochs, offered: tuple[Indices, Array], used: tuple[Indices, Array]
) -> dict[str, xr.Variable]:
    """`trials_used` from windows or examples, given as the row of `epochs` and the length of each.

    The lengths that were `used` may have a row for each channel.
    """
    _, first, trial = np.unique(epochs.trial, return_index=True, return_inverse=True)
    offered_s, used_s = (
        np.stack([np.bincount(trial[rows], each, len(first)) for each in np.atleast_2d(lengths)])
        for rows, lengths in (offered, used)
    )
    return trials_used(epochs.condition[first], offered_s[0], used_s)
