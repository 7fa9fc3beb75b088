"""Stimuli and sortings lie where their own times say, and must fit the recording."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io
from recording_files import session

from tracemill.errors import InputError
from tracemill.io.annotations.spikes import read_spikes
from tracemill.io.annotations.stimulus import read_stimulus
from tracemill.responses.compute import compute_encoding
from tracemill.simulate.extracellular import simulate_extracellular


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def driven(time_s, rng, lag_s=0):
    """A stimulus, and a cell that fires during each frame above 1.5. Their mean is 1.94."""
    frames = rng.normal(size=len(time_s))
    np.savetxt("stim.csv", np.c_[time_s, frames], "%.6f", ",", header="time,level", comments="")
    strong = np.flatnonzero(frames[:-1] > 1.5)
    np.savetxt("spikes.txt", time_s[strong] + lag_s + rng.uniform(0.0002, 0.004, len(strong)))
    return {"stimulus": "stim.csv", "spikes": "spikes.txt"}


def field(seconds, start_s=None):
    stamps = {"fs": 100} if start_s is None else {"t": start_s + np.arange(100 * seconds) / 100}
    scipy.io.savemat("lfp.mat", {"lfp": np.zeros(100 * seconds), **stamps})
    return {"path": "lfp.mat"}


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("fault", ["late start", "dropped and jittered", "paused"])
def test_a_stimulus_is_shown_at_its_own_times(fault, traced):
    rng = np.random.default_rng(0)
    time_s = 1.5 + np.arange(6000) / 60
    if fault == "dropped and jittered":
        time_s = (time_s + rng.normal(0, 0.002, 6000))[rng.random(6000) > 0.02]
    time_s[3000:] += 7.003 * (fault == "paused")
    rows, recording = session(driven(time_s, rng) | (field(110) if traced else {}))
    stimulus = read_stimulus(rows, recording)
    result = compute_encoding(read_spikes(rows, recording), stimulus)
    assert stimulus.rate_hz == pytest.approx(60, rel=2e-3)
    assert len(stimulus.segments) == 1 + (fault == "paused")
    assert result["sta"].max() == pytest.approx(1.94, abs=0.05)
    assert result["sta_peak_lag"].item() == 0


@pytest.mark.parametrize("rate_hz", [30, 100, 120])
def test_a_latency_is_a_time_however_the_frames_between_came(rate_hz):
    rng = np.random.default_rng(0)
    time_s = (np.arange(20_000) / rate_hz + rng.normal(0.1, 0.002, 20_000))[
        rng.random(20_000) > 0.02
    ]
    rows, _ = session(driven(time_s, rng, lag_s=4 / rate_hz))
    result = compute_encoding(read_spikes(rows, None), read_stimulus(rows, None))
    assert result["sta"].max() == pytest.approx(1.94, abs=0.1)
    assert result["sta_peak_lag"].item() == pytest.approx(-4 / rate_hz, rel=0.01)


def test_counts_stay_with_their_frames_where_some_were_dropped():
    rng = np.random.default_rng(0)
    time_s = (2 + np.arange(3000) / 60 + rng.normal(0, 0.002, 3000))[rng.random(3000) > 0.02]
    row = {"stimulus": driven(time_s, rng)["stimulus"], "spike_counts": "counts.npy"}
    np.save(
        "counts.npy", strong := 1 * (np.loadtxt("stim.csv", skiprows=1, delimiter=",")[:, 1] > 1)
    )
    assert read_spikes(*session(row)).time_s == pytest.approx(time_s[strong == 1], abs=1e-5)


def test_a_stimulus_counts_on_the_traces_own_clock_unless_its_start_is_given():
    row = driven(102 + np.arange(600) / 60, np.random.default_rng(0))

    def start_s(**columns):
        return read_stimulus(*session(row | columns)).segments[0].start_s

    assert start_s(**field(20, start_s=100)) == pytest.approx(2)
    assert start_s(**field(20), stimulus_start_s=3) == 3
    with pytest.raises(InputError, match=r"starts at 102 s .*stimulus_start_s"):
        start_s(**field(20))


@pytest.fixture(scope="module")
def days():
    return [simulate_extracellular(4, 6, 3, firing_hz=20, seed=seed) for seed in (1, 2)]


def trace(name, day):
    np.save(name, day.recording.segments[0].read())
    return {"path": name, "rate_hz": 30000, "spikes": "phy"}


def write_phy(samples, units):
    Path("phy").mkdir()
    np.save("phy/spike_times.npy", np.rint(samples).astype(np.uint64))
    np.save("phy/spike_clusters.npy", units)
    Path("phy/params.py").write_text("sample_rate = 30000.")


def test_a_sorting_is_refused_beside_any_samples_but_its_own(days):
    write_phy(30000 * days[0].spikes.time_s, days[0].spikes.unit)
    own, other = trace("b.npy", days[0]), trace("a.npy", days[1])
    for rows in ([own], [own, other]):
        assert read_spikes(*session(*rows)).time_s == pytest.approx(days[0].spikes.time_s, abs=1e-4)
    for rows in ([other], [other, own]):
        with pytest.raises(InputError, match=r"phy do not fit a\.npy"):
            read_spikes(*session(*rows))
    assert read_spikes(*session(other | {"kind": "field"})) is not None


def test_a_file_added_between_the_sorted_ones_is_refused(days):
    samples = 30000 * days[0].spikes.time_s
    write_phy(np.r_[samples, samples + 180_000], np.tile(days[0].spikes.unit, 2))
    rows = [trace(f"{name}.npy", days[name == "b"]) for name in "abc"]
    with pytest.raises(InputError, match=r"do not fit b\.npy"):
        read_spikes(*session(*rows))


def test_kilosorts_spikes_lie_on_the_true_clock_of_a_slower_band():
    np.save("lf.npy", np.zeros(250_100, np.int16))
    write_phy([30_000.6, 3_000_060], [0, 0])
    rows, recording = session({"path": "lf.npy", "rate_hz": 30_000.6 / 12, "spikes": "phy"})
    assert read_spikes(rows, recording).time_s == pytest.approx([1, 100], abs=2e-5)


@pytest.mark.parametrize("timed", [lambda s: np.round(s, 3), lambda s: s[s > 1e-3] - 1e-3])
def test_times_that_are_rounded_or_early_still_fit(days, timed):
    np.savetxt("spikes.txt", time_s := timed(days[0].spikes.time_s))
    row = trace("a.npy", days[0]) | {"spikes": "spikes.txt"}
    assert len(read_spikes(*session(row)).time_s) >= len(time_s) - 1
