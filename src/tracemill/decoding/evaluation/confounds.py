"""Properties of the files, not of the signal, that would give the class away."""

import numpy as np
import xarray as xr
from scipy.special import chdtrc

from tracemill.core.arrays import Array

SUSPECTS = {
    "trial_length": ("length", "s", 0.05),
    "source_rate_hz": ("sampling rate", "Hz", 1e-4),
}
"""Each one's name, unit, and the relative difference between classes that is worth naming."""

MIN_SHARE = 0.25
"""The share of a property's variance in rank that the class must explain."""

CERTAIN_SHARE, MAX_P = 0.75, 0.01
"""Two classes that do not overlap at all reach this share, which is named whatever the p-value."""

VISIBLE = "The score may reflect that and not the signal."
RESAMPLED = "Only the bands that every file holds are used, but what goes with the rate remains."
HIDDEN = "All examples were cut to one length, so the models see only what goes with it."


def explained_rank(values: Array, labels: Array) -> float:
    """The share of the variance of the values' ranks that lies between the classes."""
    _, level, ties = np.unique(values, return_inverse=True, return_counts=True)
    if len(ties) < 2:
        return 0.0
    ranks, owner = (np.cumsum(ties) - ties / 2)[level], np.unique(labels, return_inverse=True)[1]
    return float(np.var((np.bincount(owner, ranks) / np.bincount(owner))[owner]) / np.var(ranks))


def find_confounds(examples: xr.Dataset, classes: list[str]) -> dict[str, str]:
    """A note for each property that differs by class, by a Kruskal-Wallis test over trials."""
    first = np.unique(examples["trial"].values, return_index=True)[1]
    labels, found = np.argmax(examples["label"].values[first, None] == np.array(classes), 1), {}
    lengths = examples["stop"].values - examples["start"].values
    one_length = np.allclose(lengths, lengths[0], rtol=1e-3, atol=0)
    for variable, (name, unit, tolerance) in SUSPECTS.items():
        values = examples[variable].values[first].astype(np.float32)
        if np.isnan(values).any():
            continue
        share = explained_rank(values, labels)
        p_value = chdtrc(len(classes) - 1, (len(first) - 1) * share)
        means = np.bincount(labels, values) / np.bincount(labels)
        clear = share >= CERTAIN_SHARE or (share >= MIN_SHARE and p_value < MAX_P)
        if clear and np.ptp(means) > tolerance * means.max():
            low, high = means.argmin(), means.argmax()
            remedy = (
                RESAMPLED if variable == "source_rate_hz" else HIDDEN if one_length else VISIBLE
            )
            found[name] = (
                f"Confound: the classes differ in {name} ({means[low]:.6g} {unit} on average for "
                f"'{classes[low]}', {means[high]:.6g} {unit} for '{classes[high]}'). "
                f"{remedy}"
            )
    return found
