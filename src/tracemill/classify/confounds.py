"""Properties of the files, not of the signal, that would give the class away."""

import numpy as np
import xarray as xr
from scipy.special import chdtrc

from tracemill.classify.splits import Split

SUSPECTS = {
    "trial_length": ("length", "s", 0.02),
    "source_rate_hz": ("sampling rate", "Hz", 1e-4),
}
"""Each one's name, unit, and the relative difference between classes that is worth naming."""

MIN_SHARE = 0.25
"""The share of a property's variance in rank that the class must explain."""

CERTAIN_SHARE, MAX_P = 0.75, 0.01
"""With too few recordings for a test to reach `MAX_P`, this share is named all the same."""


def find_confounds(examples: xr.Dataset, split: Split) -> dict[str, str]:
    """A note for each property that differs by class, by a Kruskal-Wallis test over trials."""
    first = np.unique(split.trial, return_index=True)[1]
    labels, found = split.labels[first], {}
    for variable, (name, unit, tolerance) in SUSPECTS.items():
        values = examples[variable].values[first].astype(np.float32)
        if np.isnan(values).any() or not np.ptp(values):
            continue
        _, level, ties = np.unique(values, return_inverse=True, return_counts=True)
        ranks = (np.cumsum(ties) - ties / 2)[level]
        share = np.var((np.bincount(labels, ranks) / np.bincount(labels))[labels]) / np.var(ranks)
        p_value = chdtrc(len(split.classes) - 1, (len(first) - 1) * share)
        means = np.bincount(labels, values) / np.bincount(labels)
        clear = share >= CERTAIN_SHARE or (share >= MIN_SHARE and p_value < MAX_P)
        if clear and np.ptp(means) > tolerance * means.max():
            low, high = means.argmin(), means.argmax()
            found[name] = (
                f"Confound: the classes differ in {name} ({means[low]:.6g} {unit} on average for "
                f"'{split.classes[low]}', {means[high]:.6g} {unit} for '{split.classes[high]}'). "
                "The score may reflect that and not the signal."
            )
    return found
