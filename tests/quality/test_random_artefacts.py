"""Random artefacts leave band powers as they were, or else the session does not pass."""

import numpy as np
import pytest
from artefacts import SIGNALS, band_powers, clean_signal, recording_of, spoiled

import tracemill as tm
from tracemill.report.elements import worst
from tracemill.report.sections import signal, spectra

DRAWS_A_SIGNAL = 10


def outcome(values, rate):
    processed = tm.preprocess(recording_of(values, rate))
    power, result = band_powers(processed)
    checks = [*signal.SECTION.verdicts(processed), *spectra.SECTION.verdicts(result)]
    return power, worst(check.level for check in checks)


def errors_of(name, seeds):
    """For each draw, the largest relative error of any channel in any band."""
    rate, errors = SIGNALS[name][0], []
    for seed in seeds:
        clean = clean_signal(name, seed)
        expected, level = outcome(clean, rate)
        assert level == "pass"
        for draw in range(seed * DRAWS_A_SIGNAL, (seed + 1) * DRAWS_A_SIGNAL):
            values, added = spoiled(clean, rate, draw)
            power, level = outcome(values, rate)
            errors.append(np.nan_to_num(np.abs(power / expected - 1), nan=np.inf).max())
            assert errors[-1] <= 0.2 or level != "pass", added
    return errors


def test_a_few_draws():
    errors = [
        *errors_of("eeg", [100, 101]),
        *errors_of("lfp", [100]),
        *errors_of("extracellular", [100]),
    ]
    assert np.mean(np.less(errors, 0.05)) >= 0.95


@pytest.mark.long
@pytest.mark.parametrize("name", SIGNALS)
def test_many_draws_of_artefacts(name):
    errors = errors_of(name, range(200, 220))
    print(f"{name}: {np.mean(np.less(errors, 0.05)):.1%} within 5%, at most {max(errors):.1%}")
    assert np.mean(np.less(errors, 0.05)) >= 0.95
