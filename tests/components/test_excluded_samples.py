"""PCA, ICA and removal beside excluded time."""

from dataclasses import replace

import numpy as np
import pytest
from excluded_time import scattered, screened, verdict

from tracemill.components.compute import compute_components
from tracemill.components.ica_apply import cleaned
from tracemill.core.recording import Event, Recording
from tracemill.report.sections import components as section
from tracemill.settings.steps.components import ComponentsSettings

RATE, SECONDS = 200, 60


def mixture(channels, sources, noise=0.0):
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(sources, channels))
    values = rng.laplace(size=(SECONDS * RATE, sources)) @ mixing
    return values + noise * rng.normal(size=values.shape), mixing


def recovered(result, mixing):
    """The correlation of the worst true pattern with its best match."""
    count = len(mixing)
    return np.abs(np.corrcoef(mixing, result.ica_mixing.T)[:count, count:]).max(axis=1).min()


@pytest.mark.parametrize("noise", [0, 0.3, 5])
def test_many_channels_that_each_lose_a_little_lose_no_sample(noise):
    values, mixing = mixture(64, 8, noise)
    rng = np.random.default_rng(1)
    own = {channel: scattered(rng, 4, 0.5, SECONDS) for channel in range(64)}
    settings = ComponentsSettings(ica_components=8)
    clean = compute_components(screened(values, RATE), settings)
    result = compute_components(screened(values, RATE, own=own), settings)
    assert result.share_time_used == 1 and result["rank"] == clean["rank"]
    np.testing.assert_allclose(result.covariance, np.cov(values.T), atol=0.015 * values.var())
    assert recovered(result, mixing) > recovered(clean, mixing) - 0.01
    assert result.ica_source.notnull().all() and result.window_distance.notnull().all()
    assert result.excerpt.isnull().any()


def test_steps_hidden_in_many_short_exclusions_make_no_component():
    values, mixing = mixture(6, 6)
    clean = compute_components(screened(values, RATE))
    starts = np.arange(1, SECONDS, 1.5)
    values[:, 2] += 500 * (np.searchsorted(starts + 0.05, np.arange(len(values)) / RATE) % 3)
    result = compute_components(screened(values, RATE, zip(starts, starts + 0.1, strict=True)))
    assert recovered(result, mixing) > 0.99
    assert result.share_time_used == pytest.approx(1 - 4 / 60, abs=0.001)
    np.testing.assert_array_equal(result.frequency, clean.frequency)


def test_little_valid_time_does_not_pass():
    result = compute_components(screened(mixture(4, 4)[0], RATE, [(3, 58)]))
    assert verdict(section, result)[0] == "fail"


def test_a_raw_recording_loses_its_bad_annotations():
    values, mixing = mixture(4, 4)
    values[2000:2200] = 1e4 * np.random.default_rng(0).normal(size=(200, 4))
    raw = replace(Recording.from_arrays(values, RATE), events=(Event(10, 1, "BAD_cable"),))
    assert recovered(compute_components(raw), mixing) > 0.99


@pytest.mark.parametrize("fault", ["step", "drift"])
def test_removal_spreads_no_jump_from_a_channel_that_is_excluded_for_a_while(fault):
    values, _ = mixture(8, 4, 0.05)
    settings = ComponentsSettings(remove=[0], ica_components=4)
    fit = compute_components(screened(values, RATE), settings)
    expected = cleaned(screened(values, RATE), fit).segments[0].read()
    time_s = np.arange(len(values)) / RATE
    values[:, 3] += 3000 * (time_s > 30.2) if fault == "step" else 300 + time_s
    segment = cleaned(screened(values, RATE, own={3: [(30, 30.5)]}), fit).segments[0]
    error = np.delete(segment.read() - expected, 3, axis=1)
    assert np.abs(np.diff(error, axis=0)).max() < 0.2 * expected.std()
    np.testing.assert_allclose(segment.read(6050, 7000), segment.read()[6050:7000], atol=1e-3)
