"""Result files as a notebook uses them."""

import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest
import xarray as xr
from studies import ROOT

import tracemill
from tracemill.io.results.netcdf import open_artifact, save_artifact

NOTEBOOK = """
import gc, sys, tracemill, xarray
for opener, path in zip([xarray.open_dataset, tracemill.open_artifact], sys.argv[1:]):
    kept = opener(path)
    first = kept.compute()
    for _ in range(4):
        assert opener(path).compute().identical(first)
        gc.collect()
"""


def test_a_result_of_either_format_survives_being_opened_several_times(demo, tmp_path):
    old = zipfile.ZipFile(ROOT / "tests/releases/0.1.0.zip").extract(
        "results/sessions/tetrode/spectra.nc", tmp_path
    )
    new = demo / "results/sessions/rat1_day1/spectra.nc"
    subprocess.run([sys.executable, "-c", NOTEBOOK, new, old], check=True)


def test_no_result_holds_strings_of_variable_length(demo):
    kinds = set()
    for path in demo.glob("results/**/*.nc"):
        with h5py.File(path, locking=False) as file:
            kinds |= {variable.dtype.kind for variable in file.values()}
    assert "S" in kinds
    assert "O" not in kinds


@pytest.mark.parametrize("names", [[], [""], ["", "a"], ["µV é", "日本語 ", "007", "nan", "a\nb"]])
def test_any_text_comes_back_as_it_was(tmp_path, names):
    names = np.array(names, str)
    dataset = xr.Dataset({"label": ("row", names), "one": "é"}, {"row": names})
    save_artifact(dataset, tmp_path / "a.nc")
    opened = open_artifact(tmp_path / "a.nc")
    assert opened.label.dtype.kind == opened.row.dtype.kind == "U"
    save_artifact(opened.assign(longer=("row", np.char.add(names, "!"))), tmp_path / "b.nc")
    for again in (opened, xr.load_dataset(tmp_path / "b.nc").drop_vars("longer")):
        xr.testing.assert_equal(again, dataset)


def test_a_later_format_is_refused(tmp_path):
    xr.Dataset(attrs={"format_version": 99}).to_netcdf(tmp_path / "a.nc")
    with pytest.raises(tracemill.InputError, match="later release"):
        open_artifact(tmp_path / "a.nc")
