"""Every spectral analysis, on shapes and scales that it was not written for."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

from tracemill.core.events import timeline
from tracemill.core.recording import Event, Recording
from tracemill.errors import NotApplicable
from tracemill.io.results.netcdf import save_artifact
from tracemill.spectral.entropy import compute_entropy
from tracemill.spectral.scalogram import compute_scalogram
from tracemill.spectral.spectra import compute_spectra

ANALYSES = [compute_spectra, compute_scalogram, compute_entropy]
MAIN_RESULT = dict(zip(ANALYSES, ["psd", "mean_amplitude", "total_entropy"], strict=True))
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:tracemill")


def random_session(seed):
    rng = np.random.default_rng(seed)
    rate = rng.choice([1, 4, 173.61, 999.9, 8000, 192_000])
    n_channels = rng.choice([1, 2, 5])
    longest = rng.choice([6, 12, 40, 300, 3000, 30_000])
    lengths = rng.integers(1, longest, rng.choice([1, 2, 30]) if longest < 5000 else 2)
    takes = [rng.standard_normal((length, n_channels)) for length in lengths]
    for take in takes:
        start, stop = (
            np.sort(rng.integers(0, len(take) + 1, 2)) if rng.random() < 0.7 else (0, None)
        )
        if rng.random() < 0.5:
            take[start:stop, rng.integers(n_channels)] = rng.choice([np.nan, 0, 3.3])
    recording = Recording.from_arrays(takes, rate)
    edge = int(rng.choice([0, 0, 3, longest // 4]))
    segments = [replace(each, edge=edge, start_s=2 * each.start_s) for each in recording.segments]
    recording = replace(recording, segments=tuple(segments))
    end_s = 2 * recording.duration_s
    events = [
        Event(rng.uniform(-0.1, 1) * end_s, rng.choice([0, 0.2]) * end_s, rng.choice(["a", "b"]))
        for _ in range(rng.choice([0, 1, 20]))
    ]
    labels = rng.choice(["x", "y", ""], len(takes)) if rng.random() < 0.5 else None
    return recording, timeline(recording, events=events, labels=labels)


def intact_channels(segment):
    """How many channels of a segment have neither a missing sample nor a flat stretch."""
    steps = np.diff(segment.read(0, segment.n_samples), axis=0)
    return int((np.abs(steps) > 0).all(axis=0).sum())


def parts_that_apply(recording, events):
    """What the session plainly has the data for, judged without any analysis's own rules."""
    segments = recording.segments
    roomy = [one for one in segments if one.n_samples - 2 * one.edge >= 64 and intact_channels(one)]
    long = [one for one in roomy if one.n_samples - 2 * one.edge >= 1000]
    labelled = {
        one.take for one, label in zip(segments, events["label"].values, strict=True) if label
    }
    applies = {
        "whole": roomy,
        "coherence": sum(intact_channels(one) > 1 for one in roomy) > 1,
        "patches": long and len(long) == len(segments),
        "labels": any(one.take in labelled for one in roomy) and not events["duration"].any(),
    }
    return {part for part, expected in applies.items() if expected}


def skipped_parts(result):
    return {name.removeprefix("skipped_") for name in result.attrs if name.startswith("skipped_")}


def check_session(analysis, seed):
    recording, events = random_session(seed)
    expected = parts_that_apply(recording, events)
    try:
        result = analysis(recording, None, events)
    except NotApplicable as reason:
        assert not expected, reason
        assert str(reason).endswith(".")
        return
    assert not skipped_parts(result) & expected, result.attrs
    if expected:
        assert np.isfinite(result[MAIN_RESULT[analysis]]).any()
    for name, variable in result.variables.items():
        if variable.dtype.kind in "fiub":
            assert "units" in variable.attrs, name
            assert not np.isinf(variable.values).any(), name
            assert variable.ndim or np.isfinite(variable.values), name


@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize("seed", range(25))
def test_any_session_gives_a_result_or_a_reason(analysis, seed):
    check_session(analysis, seed)


def test_the_random_sessions_call_for_every_part():
    expected = [parts_that_apply(*random_session(seed)) for seed in range(25)]
    assert sum(map(bool, expected)) >= 10
    assert set().union(*expected) == {"whole", "coherence", "patches", "labels"}


@pytest.mark.long
@pytest.mark.parametrize("analysis", ANALYSES)
def test_many_more_sessions(analysis):
    for seed in range(25, 600):
        check_session(analysis, seed)


def labelled_session(scale=1.0):
    values = np.random.default_rng(0).standard_normal((8000, 3))
    values += np.sin(np.arange(8000) / 3)[:, None]
    recording = Recording.from_arrays(values * scale, 200, unit="µV")
    events = [Event(onset, 3, "ab"[onset % 2]) for onset in range(3, 36, 3)]
    return recording, None, timeline(recording, events=events)


@pytest.mark.parametrize("analysis", ANALYSES)
def test_an_ordinary_session_skips_nothing(analysis):
    assert not skipped_parts(analysis(*labelled_session()))


@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize("scale", [1e-13, 1e12])
def test_results_follow_the_scale_of_the_data(analysis, scale):
    usual, scaled = analysis(*labelled_session()), analysis(*labelled_session(scale))
    powers = {"µV": 1, "µV²": 2, "µV²/Hz": 2, "1": 0, "Hz": 0, "s": 0}
    for name, variable in usual.data_vars.items():
        if variable.units in powers and "axes" not in name:
            actual = scaled[name].values.astype(float) / scale ** powers[variable.units]
            tolerance = 1e-3 * np.nan_to_num(variable.values.astype(float)).max()
            np.testing.assert_allclose(actual, variable, 1e-3, tolerance, err_msg=name)


@pytest.mark.parametrize("analysis", ANALYSES)
def test_artifacts_open_with_plain_xarray(analysis, tmp_path):
    result = analysis(*labelled_session())
    save_artifact(result, tmp_path / "result.nc")
    with xr.open_dataset(tmp_path / "result.nc") as opened:
        for name, variable in result.data_vars.items():
            step = variable.encoding.get("scale_factor", 0)
            np.testing.assert_allclose(opened[name], variable, rtol=0, atol=step, err_msg=name)
