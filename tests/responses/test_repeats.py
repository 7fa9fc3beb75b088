"""A stimulus that repeats: every showing of a stretch is fitted, or every one is held out."""

import numpy as np
import pytest
from model_neurons import RATE_HZ, biphasic, filtered, fire
from scipy.ndimage import gaussian_filter1d

from tracemill.core.recording import Recording
from tracemill.responses.compute import compute_encoding
from tracemill.responses.receptive_fields.held_out import held_out_time


def encoded(frames, rates_hz, rng):
    return compute_encoding(fire(rates_hz, rng), Recording.from_arrays(frames, RATE_HZ))


@pytest.mark.parametrize("noise", [0, 0.2])
@pytest.mark.parametrize("seed", range(3))
def test_a_fixed_time_course_carries_no_information_on_a_repeated_stimulus(seed, noise):
    rng = np.random.default_rng(seed)
    frames = np.tile(rng.normal(size=(200, 4)), (100, 1)) + noise * rng.normal(size=(20_000, 4))
    result = encoded(frames, np.tile(8 * np.exp(1.5 * rng.normal(size=200)), 100), rng)
    assert result["stimulus_repeats"] == pytest.approx(100, rel=0.1)
    assert abs(result["best_bits_per_spike"]) < 0.3


def test_a_true_filter_is_still_found_in_a_repeated_stimulus():
    rng = np.random.default_rng(0)
    frames = np.tile(rng.normal(size=1000), 20)
    result = encoded(frames, 12 * np.exp(filtered(frames, biphasic())), rng)
    assert result["bits_per_spike"].item() == pytest.approx(0.5 / np.log(2), abs=0.25)


KINDS = {
    "white": lambda rng, count: rng.normal(size=count),
    "binary": lambda rng, count: rng.integers(2, size=count),
    "smooth": lambda rng, count: gaussian_filter1d(rng.normal(size=count), 2),
    "sparse": lambda rng, count: rng.random(count) < 0.1,
    "held": lambda rng, count: np.repeat(rng.normal(size=count // 4), 4),
}


@pytest.mark.parametrize("kind", KINDS)
def test_clips_in_any_order_keep_to_one_side_and_new_frames_are_no_repeats(kind):
    rng = np.random.default_rng(0)
    clips = KINDS[kind](rng, 6000).reshape(10, 600) * 1.0
    order = rng.permutation(np.arange(60) % 10)
    stimulus = Recording.from_arrays(clips[order].ravel(), RATE_HZ)
    held = held_out_time(stimulus, stimulus.spans(), 30)(np.arange(36_000) / RATE_HZ)
    sides = held.reshape(60, 600)[np.argsort(order)].reshape(10, 6, 600)
    assert np.mean(sides.any(axis=1) != sides.all(axis=1)) < 0.02  # a few frames where clips join
    assert 0.15 < held.mean() < 0.25
    fresh = Recording.from_arrays(KINDS[kind](rng, 100_000) * 1.0, RATE_HZ)
    assert held_out_time(fresh, fresh.spans(), 30).repeats == 1
