"""MATLAB files. SciPy reads them in a process of its own, since a damaged one can crash it."""

import atexit
import faulthandler
import re
import signal
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from firmware_protocol.errors import RigwatchError
from firmware_protocol.messages import one_line
from trainer.recordings.arrays import NpyFile, check_size, read_arrays
from trainer.recordings.contents import FileContents
from trainer.recordings.disk_array import no_room

_MAX_DEPTH = 4
_WORKER_IDLE_S = 10
_CWRU_NAME = re.compile(r"X(\d+)_(DE|FE|BA)_time")
_CWRU_CHANNELS = ("DE", "FE", "BA")
_HOW_TO_EXPORT = {
    "timetable": "write it as CSV with writetimetable(T, 'data.csv')",
    "table": "write it as CSV with writetable(T, 'data.csv')",
}


def read_mat(path: Path) -> list[FileContents]:
    check_size(path.stat().st_size)
    with TemporaryDirectory() as folder:
        try:
            arrays, classes = _worker().submit(_unpack, path.absolute(), Path(folder)).result()
        except (BrokenExecutor, KeyboardInterrupt) as error:
            _end_worker()
            if isinstance(error, KeyboardInterrupt):
                raise
            raise _damaged("SciPy crashed on it, or ran out of memory") from None
        notes: tuple[str, ...] = ()
        if classes:
            kind = min(classes, key=lambda name: (name not in _HOW_TO_EXPORT, name))
            fix = _HOW_TO_EXPORT.get(kind, "save its numbers as plain vectors")
            problem = f"a MATLAB {kind}, which only MATLAB can read; {fix}"
            if all(array.size <= 1 for array in arrays.values()):
                raise RigwatchError(f"the file holds {problem}")
            notes = (f"left out {problem}",)
        parts = _read_cwru(arrays, path.stem) or [read_arrays("mat", arrays)]
        return [replace(part, notes=part.notes + notes) for part in parts]


@cache
def _worker() -> Any:
    """The process is reused. Unlike multiprocessing, loky does not rerun the caller's script."""
    from joblib.externals.loky import ProcessPoolExecutor  # Slow to import.

    atexit.register(_end_worker)
    return ProcessPoolExecutor(1, timeout=_WORKER_IDLE_S)


def _end_worker() -> None:
    _worker().shutdown(kill_workers=True)
    _worker.cache_clear()
    atexit.unregister(_end_worker)


def _unpack(path: Path, folder: Path) -> tuple[dict[str, NpyFile], set[str]]:
    """In the worker: saves each array in `folder`, and names the classes of MATLAB's objects."""
    from scipy.io.matlab import MatlabOpaque

    # The caller reports a crash and handles Ctrl-C.
    faulthandler.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    arrays: dict[str, NpyFile] = {}
    classes, size = set(), 0
    for number, (name, value) in enumerate(_variables(path)):
        if isinstance(value, MatlabOpaque):
            kind = value.ravel()[0][-2]
            classes.add(one_line(kind.decode("latin-1") if isinstance(kind, bytes) else kind, 40))
        elif isinstance(value, np.ndarray | np.number | int | float):
            array = np.asarray(value)
            check_size(size := size + array.nbytes)
            if array.dtype.kind in "iuf":
                try:
                    np.save(folder / f"{number}.npy", array)
                except OSError as error:
                    raise no_room(error) from None
                arrays[name] = NpyFile(folder / f"{number}.npy")
    return arrays, classes


def _variables(path: Path) -> Iterator[tuple[str, Any]]:
    """Loads each variable separately, since SciPy gives all MATLAB objects the same name."""
    from scipy.io.matlab import MatReadWarning, loadmat, matfile_version, varmats_from_mat

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("error", MatReadWarning)
            version, _ = matfile_version(file)
            for _, part in varmats_from_mat(file) if version == 1 else [("", file)]:
                yield from _fields(loadmat(part, simplify_cells=True))
    except NotImplementedError:
        raise RigwatchError(
            "this is a MATLAB 7.3 file; save it again with save(..., '-v7')"
        ) from None
    except Exception as error:  # SciPy raises a dozen types on damaged files.
        raise _damaged(one_line(error, 100)) from None


def _fields(variables: Mapping[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    """A struct's fields are named `struct.field`."""
    for name, value in variables.items():
        if not isinstance(value, Mapping):
            if not name.startswith("__"):
                yield path + name, value
        elif path.count(".") < _MAX_DEPTH:
            yield from _fields(value, f"{path}{name}.")


def _damaged(cause: str) -> RigwatchError:
    return RigwatchError(f"the .mat file is damaged ({cause}); copy it again")


def _read_cwru(variables: Mapping[str, NpyFile], stem: str) -> list[FileContents]:
    """Some CWRU files also hold another file's variables. The file name says which to use."""
    groups: dict[int, dict[str, NpyFile]] = {}
    for name, array in variables.items():
        if found := _CWRU_NAME.fullmatch(name):
            groups.setdefault(int(found[1]), {})[found[2]] = array
    own = groups.keys() & set(map(int, re.findall("[0-9]+", stem)))
    notes: tuple[str, ...] = ()
    if len(own) == 1 and len(groups) > 1:
        others = ", ".join(f"X{number:03}" for number in sorted(groups.keys() - own))
        notes = (f"left out the variables of {others}, which belong to another file",)
        groups = {number: groups[number] for number in own}
    results = []
    for number, group in sorted(groups.items()):
        contents = read_arrays("cwru", {n: group[n] for n in _CWRU_CHANNELS if n in group})
        results.append(replace(contents, sensor=f"X{number:03}", notes=contents.notes + notes))
    return results
