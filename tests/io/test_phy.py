from dataclasses import replace

import numpy as np
import pytest
from phylib.io.model import load_model

from tracemill.core.recording import Recording
from tracemill.core.spike_trains import SpikeTrains
from tracemill.errors import InputError
from tracemill.io.annotations.phy_sorting import read_phy
from tracemill.io.export.phy import export_phy
from tracemill.simulate.extracellular import simulate_extracellular
from tracemill.spikes.compute import sort_spikes


@pytest.fixture
def kilosort(tmp_path):
    """A folder as Kilosort 2 leaves it: column vectors, and its labels in both tables."""
    np.save(tmp_path / "spike_times.npy", np.array([[300], [200], [50000], [75000]], np.uint64))
    np.save(tmp_path / "spike_templates.npy", np.array([[0], [2], [0], [5]], np.uint32))
    (tmp_path / "params.py").write_text("raise SystemExit\ndtype = 'int16'\nsample_rate = 25000.\n")
    for name in ("cluster_KSLabel.tsv", "cluster_group.tsv"):
        (tmp_path / name).write_text("cluster_id\tKSLabel\n0\tgood\n2\tmua\n5\tgood\n")
    return tmp_path


@pytest.mark.parametrize(("n_channels", "n_units"), [(4, 3), (1, 2), (4, 1), (1, 1), (16, 4)])
def test_phylib_and_spikeinterface_load_the_export(n_channels, n_units, tmp_path):
    from spikeinterface.extractors import read_phy as peer_read_phy

    made = simulate_extracellular(n_channels, 3, n_units, firing_hz=15)
    spikes = sort_spikes(made.recording, given=made.spikes)
    export_phy(spikes, made.recording, tmp_path / "phy")
    samples = np.rint(made.spikes.time_s * 30000)

    model = load_model(tmp_path / "phy/params.py")
    assert np.array_equal(model.spike_samples, samples)
    assert np.array_equal(model.spike_clusters, made.spikes.unit)
    assert np.array_equal(model.traces[:500], made.recording.segments[0].load(0, 500))
    assert np.array_equal(model.sparse_templates.data[:n_units], spikes.template)
    peak = made.waveforms[0].min(axis=0).argmin()
    own = np.flatnonzero(made.spikes.unit == 0)
    assert model.get_template(0).best_channel == peak
    assert abs(np.median(model.get_features(own, np.array([peak]))[:, 0, 0])) > 50
    model.close()

    sorting = peer_read_phy(tmp_path / "phy")
    assert np.array_equal(sorting.get_unit_spike_train(0), samples[own])
    assert sorting.get_property("quality").tolist() == [
        verdict.replace("multi", "mua") for verdict in spikes.quality.values
    ]


def test_curation_in_phylib_comes_back_with_its_verdicts_across_a_gap(tmp_path):
    made = simulate_extracellular(4, 4, 3, firing_hz=20, amplitudes_uv=(100, 200))
    halves = Recording.from_arrays(np.split(made.recording.segments[0].read(), 2), 30000)
    recording = replace(
        halves, segments=(halves.segments[0], replace(halves.segments[1], start_s=9))
    )
    spikes = sort_spikes(recording)
    export_phy(spikes, recording, tmp_path / "phy")

    model = load_model(tmp_path / "phy/params.py")
    assert model.duration == 4
    clusters = np.where(model.spike_clusters == 0, 0, 7).astype(np.int32)
    model.save_spike_clusters(clusters)
    model.save_metadata("group", {0: "noise", 7: "good"})
    model.close()

    curated = sort_spikes(recording, given=read_phy(tmp_path / "phy", recording))
    assert curated.spike_time.values == pytest.approx(spikes.spike_time.values, abs=1e-9)
    assert np.array_equal(curated.spike_unit, clusters)
    assert curated.quality.to_series().to_dict() == {0: "noise", 7: "good"}


def test_spikes_with_no_trace_are_exported(tmp_path):
    given = SpikeTrains(np.array([0.1, 0.2, 0.5]), np.array([4, 9, 4]))
    export_phy(sort_spikes(None, given=given), None, tmp_path / "phy")
    assert load_model(tmp_path / "phy/params.py").cluster_ids.tolist() == [4, 9]
    assert read_phy(tmp_path / "phy").time_s == pytest.approx(given.time_s)


def test_an_export_overwrites_nothing_and_a_failed_one_leaves_nothing(tmp_path):
    made = simulate_extracellular(2, 1)
    spikes = sort_spikes(made.recording, given=made.spikes)
    (tmp_path / "raw.bin").write_bytes(b"precious")
    with pytest.raises(InputError, match="already exists"):
        export_phy(spikes, made.recording, tmp_path)
    with pytest.raises(InputError, match="not sorted from this recording"):
        export_phy(spikes, made.recording.select([0]), tmp_path / "phy")
    with pytest.raises(InputError, match="has none"):
        export_phy(sort_spikes(None, given=SpikeTrains(np.empty(0))), None, tmp_path / "phy")
    assert [path.name for path in tmp_path.iterdir()] == ["raw.bin"]


def test_a_kilosort_folder_is_read_without_running_its_params(kilosort):
    spikes = read_phy(kilosort)
    assert spikes.time_s.tolist() == [0.008, 0.012, 2, 3]
    assert spikes.unit.tolist() == [2, 0, 0, 5]
    assert spikes.quality == {0: "good", 2: "multi", 5: "good"}


@pytest.mark.parametrize(("rows", "verdict"), [("", "good"), ("0\tnoise\n2\tunsorted\n", "noise")])
def test_a_curator_overrules_kilosort(kilosort, rows, verdict):
    (kilosort / "cluster_group.tsv").write_text("cluster_id\tgroup\n" + rows)
    assert read_phy(kilosort).quality == {0: verdict, 2: "multi", 5: "good"}


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("params.py", "dtype = 'int16'", "gives no rate"),
        ("spike_times.npy", "truncated", "not a NumPy array"),
        ("spike_times.npy", np.array([0.1, 0.2, 0.3, 0.4]), "not seconds"),
        ("spike_clusters.npy", np.arange(3), "4 spike times but 3"),
        ("cluster_group.tsv", "cluster_id\tgroup\nfirst\tgood", "line 2"),
    ],
)
def test_a_broken_folder_names_its_fault(kilosort, name, content, problem):
    if isinstance(content, str):
        (kilosort / name).write_text(content)
    else:
        np.save(kilosort / name, content)
    with pytest.raises(InputError, match=problem):
        read_phy(kilosort)
