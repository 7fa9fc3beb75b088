"""Random artefacts leave band powers as they were, or else the session does not pass."""

from dataclasses import replace

import numpy as np
import pytest
from artefacts import SIGNALS, band_powers, clean_signal, recording_of, spoiled

import tracemill as tm
from tracemill.core.recording import Event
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


def untidy_recording(rng):
    """Any rate, type and number of takes, with faults at the ends and on top of each other."""
    rate, count = rng.choice([10, 128, 500, 2000, 24_414]), rng.choice([1, 2, 3, 9])
    takes = []
    for length in np.rint(10 ** rng.uniform(0, 4.3, rng.integers(1, 4))).astype(int):
        values = 30 * rng.standard_normal((length, count)) + rng.choice([0, 3000])
        for _ in range(rng.integers(0, 8)):
            start = rng.choice([0, length - 1, rng.integers(length), length // 2])
            part = values[start : start + round(10 ** rng.uniform(0, 3.5))]
            columns = slice(None) if rng.random() < 0.5 else slice(rng.integers(count), None, 9)
            fault = rng.choice([0, 20_000, np.nan, np.inf, 4000])
            part[:, columns] = part[:, columns] + fault if fault == 4000 else fault
        takes.append(values)
    if rng.random() < 0.4:
        takes = [np.nan_to_num(take, posinf=0).clip(-30_000, 30_000).astype("i2") for take in takes]
    recording = recording_of(takes, rate, rng.choice(["field", "spikes", "generic"]))
    times = rng.uniform(-0.1, 1.1, (3, 2)) * recording.duration_s
    events = [
        Event(onset, length * rng.choice([0, 0.1]), rng.choice(["BAD", "stim"]))
        for onset, length in np.abs(times)
    ]
    return replace(recording, events=tuple(events))


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 2000), marks=pytest.mark.long)]
)
def test_the_valid_time_of_any_untidy_recording_holds_every_number_and_no_other(seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        raw = untidy_recording(rng)
        exclude = rng.choice(["auto", "auto", "marked", "none"])
        blank = {"events": "stim"} if rng.random() < 0.3 else None
        quality = tm.assess_quality(raw, tm.ArtefactsSettings(exclude=exclude, blank=blank))
        assert (quality.stretch_samples > 0).all(), seed
        assert 0 <= quality.usable_share <= 1
        settings = tm.PreprocessSettings(highpass_hz=rng.choice([None, 1]))
        result = tm.preprocess(raw, settings, quality)
        signal, time_s = tm.as_recording(result), result.time.values
        for channel in np.flatnonzero(result.channel_bad.values == 0):
            lost = signal.excluded | signal.channels[channel].excluded
            inside = lost.contains(time_s + 1e-6 / signal.rate_hz)
            np.testing.assert_array_equal(
                ~np.isfinite(result.signal[:, channel]), inside, str(seed)
            )
