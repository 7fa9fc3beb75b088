"""The numeric arrays of a NumPy, MATLAB or HDF5 file, by name and still unread."""

import math
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tracemill.errors import InputError
from tracemill.io.assemble.channel_roles import matches
from tracemill.io.discovery.hdf5_links import link_target, open_hdf5, outside_storage
from tracemill.io.discovery.suffixes import holds_variables as holds_variables
from tracemill.io.lazy_arrays import Deferred, Reversed, Stored, file_array, keep
from tracemill.io.limits import MAX_EVENTS, MAX_WHOLE_VALUES, refuse_past
from tracemill.io.read_errors import Unstated, incomplete_copy, reading, require_file
from tracemill.messages import suggestion

Variables = dict[str, Stored]

NUMERIC_KINDS = "biuf"
MATLAB_NUMBERS = ("double", "single", "logical", "int", "uint")
MATLAB_HEADER_BYTES = 512
"""A v7.3 file is HDF5 from here on."""
DECODED_BYTES = 1 << 20
SLICED_BYTES = 32 << 20
"""A smaller HDF5 array is decoded once. Slicing it would decompress each chunk again and again."""


def list_variables(path: Path) -> Variables:
    """A struct's fields are called `struct.field`, and a cell array's cells `cell.1`, `cell.2`."""
    require_file(path)
    suffix = path.suffix.lower()
    with reading(path):
        if suffix == ".npy":
            return {"array": _npy(path)}
        if suffix == ".npz":
            return dict(_npz(path))
        with path.open("rb") as file:
            file.seek(MATLAB_HEADER_BYTES)
            is_hdf5 = suffix != ".mat" or file.read(4) == b"\x89HDF"
        return dict(_hdf5(path) if is_hdf5 else _matlab(path))


def choose(variables: Variables, wanted: str | None, path: Path) -> list[str]:
    """The names that a comma-separated list of names and globs selects, or the only array's."""
    if not wanted:
        arrays = [name for name, array in variables.items() if math.prod(array.shape) > 1]
        if len(arrays) == 1 or len(variables) == 1:
            return arrays or list(variables)
        if not arrays:
            raise InputError(f"{path} holds no numeric array. Is it the right file?")
        listed = ", ".join(f"{name} ({shape_text(variables[name])})" for name in arrays[:20])
        raise Unstated(
            f"{path} holds several arrays: {listed}. Choose one, as in {path.name}:{arrays[0]}.",
            "variable",
        )
    return select_names(list(variables), wanted, path)


def select_names(names: list[str], wanted: str, path: Path) -> list[str]:
    chosen = []
    for pattern in [wanted] if wanted in names else map(str.strip, wanted.split(",")):
        found = [pattern] if pattern in names else [n for n in names if matches(n, [pattern])]
        if not found:
            raise InputError(
                f"{path} has no numbers called '{pattern}'. {suggestion(pattern, names)}"
            )
        chosen += found
    return list(dict.fromkeys(chosen))


def read_arrays(path: Path, wanted: str | None, most: int = MAX_EVENTS) -> list[NDArray[Any]]:
    """The selected arrays, whole. More than `most` values in all are refused unread."""
    variables = list_variables(path)
    arrays = [variables[name] for name in choose(variables, wanted, path)]
    count = sum(math.prod(array.shape) for array in arrays)
    refuse_past(most, count, "values", path, "Is it the right array?")
    return list(map(whole, arrays))


def whole(array: Stored) -> NDArray[Any]:
    count = math.prod(array.shape)
    refuse_past(MAX_WHOLE_VALUES, count, "values", f"An array of {shape_text(array)}", "Split it.")
    return np.asarray(array[:]) if count else np.empty(array.shape)


def shape_text(array: Stored) -> str:
    return " x ".join(map(str, array.shape))


def npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy = np.lib.format
    first = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(file)
    return shape or (1,), fortran, dtype


def _npy(path: Path) -> Stored:
    with path.open("rb") as file:
        if not file.peek().startswith(np.lib.format.MAGIC_PREFIX):
            raise InputError(f"{path} is not a NumPy array. Is it misnamed?")
        shape, fortran, dtype = npy_header(file)
        offset = file.tell()
    if dtype.kind not in NUMERIC_KINDS:
        raise InputError(f"{path} holds {dtype} values. Save a plain array of real numbers.")
    if path.stat().st_size < offset + math.prod(shape) * dtype.itemsize:
        raise incomplete_copy(path, "it is too short for its shape")
    if fortran:
        return Reversed(file_array(path, dtype, shape[::-1], offset))
    return file_array(path, dtype, shape, offset)


def _npz(path: Path) -> Iterator[tuple[str, Stored]]:
    def decode(name: str) -> Iterator[NDArray[Any]]:
        with reading(path), zipfile.ZipFile(path) as archive, archive.open(name) as file:
            shape, fortran, dtype = npy_header(file)
            row = shape[::-1][1:] if fortran else shape[1:]
            row_bytes = dtype.itemsize * math.prod(row)
            while block := file.read(row_bytes * max(DECODED_BYTES // row_bytes, 1)):
                values = np.frombuffer(block, dtype).reshape(-1, *row)
                yield values.astype(dtype.newbyteorder("="), copy=False)

    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as file:
                shape, fortran, dtype = npy_header(file)
            if dtype.kind in NUMERIC_KINDS:
                array = Deferred(shape[::-1] if fortran else shape, partial(decode, name))
                yield name.removesuffix(".npy"), Reversed(array) if fortran else array


def _matlab(path: Path) -> Iterator[tuple[str, Stored]]:
    from scipy.io import loadmat, whosmat

    def decode(name: str) -> list[NDArray[Any]]:
        with reading(path):
            values = loadmat(path, variable_names=[name])[name]
        if np.iscomplexobj(values):
            raise InputError(f"{path}: '{name}' is complex. Save its real part or its modulus.")
        return [values.toarray() if hasattr(values, "toarray") else values]

    for name, shape, kind in whosmat(path):
        if kind.startswith((*MATLAB_NUMBERS, "sparse")):
            yield name, Deferred(shape, partial(decode, name))
        elif kind in ("struct", "cell"):
            yield from _nested(
                name, loadmat(path, variable_names=[name], simplify_cells=True)[name]
            )


def matlab_value(path: Path, name: str) -> Any:
    """A variable with its text. From v7.3 on, FieldTrip's large fields are skipped."""
    from pymatreader import read_mat

    top, *fields = name.split(".")
    value: Any = read_mat(path, [top], ["trial", "time", "cfg"]).get(top)
    for field in fields:
        value = value[int(field) - 1] if field.isdecimal() else value[field]
    return value


def matlab_texts(value: Any) -> list[str]:
    """The strings of a cell array, or the rows of a matrix of characters."""
    return [] if value is None else [str(text).strip() for text in np.ravel(value)]


def _nested(name: str, value: Any) -> Iterator[tuple[str, Stored]]:
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _nested(f"{name}.{field}", inner)
    elif isinstance(value, list) or np.asarray(value).dtype == object:
        for number, inner in enumerate(value if isinstance(value, list) else np.ravel(value), 1):
            if isinstance(inner, dict | list | np.ndarray | int | float):
                yield from _nested(f"{name}.{number}", inner)
    elif np.asarray(value).dtype.kind in NUMERIC_KINDS:
        yield name, keep([np.atleast_1d(value)])


@dataclass(frozen=True)
class Hdf5Array:
    """A dataset whose file is opened for each slice."""

    path: Path
    name: str
    shape: tuple[int, ...]

    def __getitem__(self, index: Any) -> NDArray[Any]:
        with reading(self.path), open_hdf5(self.path) as file:
            dataset = file[self.name]
            return np.asarray(dataset[index] if dataset.shape else [dataset[()]])


def member(group: Any, name: str) -> Any:
    """An item of an HDF5 group, which may be a link to another file."""
    try:
        return group[name]
    except (KeyError, OSError) as error:
        target = getattr(group.get(name, getlink=True), "filename", None)
        raise _unlinked(group, target or f"its own '{name}'") from error


def _unlinked(item: Any, target: object) -> InputError:
    return InputError(
        f"{item.file.filename}: {item.name} links to {target}, which is missing. Put it back."
    )


def hdf5_array(dataset: Any) -> Stored:
    """An h5py dataset, in a form that outlives its open file, which may be a linked one."""
    path, shape = Path(dataset.file.filename), dataset.shape or (1,)
    for name in outside_storage(dataset):
        # HDF5 would fill a virtual dataset's missing part with zeros.
        if not link_target(path, Path(name)).exists():
            raise _unlinked(dataset, name)
    if not dataset.chunks and (offset := dataset.id.get_offset()) is not None:
        return file_array(path, dataset.dtype, shape, offset)
    array = Hdf5Array(path, dataset.name, shape)
    return array if dataset.nbytes > SLICED_BYTES else Deferred(shape, lambda: [array[:]])


def _hdf5(path: Path) -> Iterator[tuple[str, Stored]]:
    def walk(name: str, item: Any) -> Iterator[tuple[str, Stored]]:
        kind = np.bytes_(item.attrs.get("MATLAB_class", b"")).decode()
        if hasattr(item, "keys"):
            for key in item:
                if not key.startswith("#"):
                    yield from walk(f"{name}.{key}".lstrip("."), member(item, key))
        elif item.attrs.get("MATLAB_empty"):
            yield name, np.empty((0, 0))
        elif kind == "cell":
            for number, reference in enumerate(item[()].ravel(), 1):
                yield from walk(f"{name}.{number}", item.file[reference])
        elif item.dtype.kind in NUMERIC_KINDS and (not kind or kind.startswith(MATLAB_NUMBERS)):
            array = hdf5_array(item)
            yield name, Reversed(array) if kind else array

    with open_hdf5(path) as file:
        yield from walk("", file)
