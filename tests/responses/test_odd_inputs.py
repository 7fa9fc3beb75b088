"""Any small session gives a file that opens, or a reason; never a crash or a warning."""

import numpy as np
import pytest
import xarray as xr

from tracemill.components.compute import compute_components
from tracemill.core.events import timeline
from tracemill.core.recording import Event, Recording
from tracemill.core.spike_trains import SpikeTrains
from tracemill.errors import NotApplicable
from tracemill.io.results.netcdf import save_artifact
from tracemill.responses.compute import compute_encoding
from tracemill.settings.steps.encoding import EncodingSettings

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:tracemill")


def odd_recording(rng, rate_hz):
    width = rng.choice([1, 2, 3, 9])
    takes = []
    for length in rng.choice([1, 5, 60, 700, 3000], rng.choice([1, 2, 12])):
        take = rng.standard_t(3, (length, width))
        if rng.random() < 0.3:
            take[rng.integers(length) :, rng.integers(width)] = rng.choice([np.nan, np.inf, 0])
        takes.append(take)
    kind = rng.integers(6)
    if kind == 0:
        takes = [np.sign(take) * np.arange(width) for take in map(np.nan_to_num, takes)]
    elif kind == 1:
        takes = [np.repeat(take[:, :1], width, axis=1) for take in takes]
    return Recording.from_arrays(takes, rate_hz)


def assert_saves_or_explains(analyse, path):
    try:
        result = analyse()
    except NotApplicable as reason:
        assert str(reason).endswith(".")
        return
    save_artifact(result, path)
    with xr.open_dataset(path) as saved:
        assert all(np.isfinite(value) for value in saved.data_vars.values() if not value.ndim)


@pytest.mark.parametrize(
    "seed", [*range(20), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(20, 200))]
)
def test_odd_sessions(seed, tmp_path):
    rng = np.random.default_rng(seed)
    rate_hz = rng.choice([1, 100, 1000, 192_000])
    field, stimulus = odd_recording(rng, rate_hz), odd_recording(rng, rate_hz)
    count, duration_s = rng.choice([1, 30, 3000]), field.duration_s
    spikes = SpikeTrains(np.sort(rng.uniform(0, duration_s, count)), rng.integers(3, size=count))
    marks = [Event(t, 0, "go") for t in rng.uniform(-1, 1.5 * duration_s, rng.choice([0, 1, 9]))]
    settings = EncodingSettings(before_s=[None, 0.1 / rate_hz, 3 / rate_hz][rng.integers(3)])
    events = timeline(field, events=marks)
    assert_saves_or_explains(lambda: compute_components(field), tmp_path / "components.nc")
    assert_saves_or_explains(
        lambda: compute_encoding(spikes, stimulus, settings, events, field),
        tmp_path / "encoding.nc",
    )
