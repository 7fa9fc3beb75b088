import numpy as np
import pytest

from tracemill.core.recording import Recording
from tracemill.quality.apply import for_filtering, for_sorting
from tracemill.quality.assess import assess_quality
from tracemill.settings.artefacts import ArtefactsSettings

FIRSTS, AFTER = np.arange(1500, 88_000, 3000), np.arange(900)


def pulsed(after_uv, seed=0):
    """Noise, and the same with pulses of any size and sign whose tails differ by wire."""
    rng = np.random.default_rng(seed)
    clean = rng.normal(0, 10, (90_000, 4)).astype(np.float32)
    values = clean.copy()
    for first in FIRSTS:
        size = rng.choice([-1, 0.7, 1.3])
        values[first : first + 12] += size * np.repeat([-1000, 1000], 6)[:, None]
        values[first + 12 + AFTER] += size * np.outer(after_uv, [1, 0.8, 1.2, 0.9])
    return clean, Recording.from_arrays(values, 30e3, kind="spikes")


@pytest.mark.parametrize("constant", [15, 30, 75])
@pytest.mark.parametrize("repair", [for_sorting, for_filtering])
def test_a_tail_is_subtracted_and_not_blanked(constant, repair):
    clean, raw = pulsed(150 * np.exp(-AFTER / constant))
    quality = assess_quality(raw)
    assert quality.n_stretches == len(FIRSTS) and quality.stretch_samples.max() < 40
    segment = repair(raw, quality).segments[0]
    values = segment.read()
    assert np.sqrt(np.mean((values - clean)[FIRSTS[:, None] + np.arange(36, 120)] ** 2)) < 6
    pieces = [segment.read(start, min(start + 317, 90_000)) for start in range(0, 90_000, 317)]
    np.testing.assert_allclose(np.concatenate(pieces), values, atol=1e-3)


def test_an_evoked_field_is_no_tail():
    since = np.maximum(AFTER - 60, 0) / 120
    _, raw = pulsed(-400 * since**2 * np.exp(-2 * since + 2))
    kept, later = for_filtering(raw, assess_quality(raw)), FIRSTS[:, None] + np.arange(40, 900)
    np.testing.assert_allclose(
        kept.segments[0].read()[later], raw.segments[0].read()[later], atol=1
    )


def test_nothing_is_subtracted_if_everything_is_analysed():
    _, raw = pulsed(150 * np.exp(-AFTER / 30))
    kept = for_sorting(raw, assess_quality(raw, ArtefactsSettings(exclude="none")))
    np.testing.assert_array_equal(kept.segments[0].read(), raw.segments[0].read())
