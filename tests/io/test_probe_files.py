"""Probes in each form that sorters use."""

import json

import numpy as np
import probeinterface
import pytest
import scipy.io

from tracemill.errors import InputError
from tracemill.io.read_session import analysed, read_recording

PLACES = {"ch0": (0, 0), "ch1": (0, 20), "ch3": (200, 60), "ch4": (200, 80)}
PRBS = [
    "channel_groups = {0: {'channels': [0, 1], 'geometry': {0: [0, 0], 1: (0, 20), 2: [9, 9]}},"
    " 1: dict(channels=[4, 3], geometry=[[200, 80], [200, 60.0]], graph=[])}",
    '''"""Two shanks."""
import numpy as np
radius = unknown_function()
pitch = 20
channel_groups = {
    shank: {
        "channels": list(np.arange(2) + 3 * shank),
        "geometry": {c: [200 * (c // 3), pitch * c] for c in range(6) if c not in [2, 5]},
    }
    for shank in range(2)
}
''',
]


@pytest.fixture
def placed(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((50, 5)))

    def placed(name):
        recording = read_recording(tmp_path / "a.npy", rate_hz=3e4, probe=str(tmp_path / name))
        return analysed(recording).channels

    return placed


def test_every_form_gives_the_same_sites_and_shanks(tmp_path, placed):
    for number, text in enumerate(PRBS):
        (tmp_path / f"{number}.prb").write_text(text)
    x, y = map(list, zip(*PLACES.values(), strict=True))
    kilosort = {"chanMap": [0, 1, 3, 4], "xc": x, "yc": y, "kcoords": [0, 0, 1, 1], "n_chan": 5}
    (tmp_path / "k.json").write_text(json.dumps(kilosort))
    matlab = {"chanMap": [1, 2, 4, 5, 3], "xcoords": [*x, 9], "ycoords": [*y, 9]}
    scipy.io.savemat(
        tmp_path / "k.mat", matlab | {"kcoords": [1, 1, 2, 2, 2], "connected": [1, 1, 1, 1, 0]}
    )
    probe = probeinterface.Probe()
    probe.set_contacts(list(PLACES.values()), shank_ids=[0, 0, 1, 1])
    probe.set_device_channel_indices([0, 1, 3, 4])
    probeinterface.write_probeinterface(tmp_path / "p.json", probe)
    for name in ("0.prb", "1.prb", "k.json", "k.mat", "p.json"):
        channels = placed(name)
        assert {channel.name: channel.position_um for channel in channels} == PLACES, name
        assert channels[0].group == channels[1].group != channels[2].group == channels[3].group


def test_tetrodes_need_no_geometry(tmp_path, placed):
    (tmp_path / "a.prb").write_text("channel_groups = {7: {'channels': range(1, 5)}}")
    assert [(c.name, c.group) for c in placed("a.prb")] == [(f"ch{n}", "7") for n in range(1, 5)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("open(RAN, 'w')\nchannel_groups = {}", "line 1: Tracemill does not run"),
        ("a = 1\nchannel_groups = {0: open(RAN, 'w')}", "line 2: Tracemill does not run"),
        ("channel_groups = {0: {'channels': list(range(10 * 1000 * 1000 * 1000))}}", "far more"),
        ("channel_groups = [[0] * 9999 for i in range(9999)]", "far more"),
        ("channel_groups = 9**9**9", "does not run"),
        ("channel_groups = {0: {'channels': [0, 0]}}", "each channel once"),
        ("channel_groups = {0: {'channels': [0, 1], 'geometry': {0: [0, 0]}}}", "for channel 1"),
        ("channel_groups = {0: {'channels': [5]}}", "do not fit"),
        ("channel_groups = {\n0: (", "line 2"),
    ],
)
def test_a_prb_is_never_run_and_its_faults_are_named(tmp_path, placed, text, message):
    (tmp_path / "a.prb").write_text(text.replace("RAN", repr(str(tmp_path / "ran"))))
    with pytest.raises(InputError, match=message):
        placed("a.prb")
    assert not (tmp_path / "ran").exists()
