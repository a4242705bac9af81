"""Writing a file so that an error, Ctrl-C or a power cut leaves the old one or the new one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from stat import S_IMODE
from typing import BinaryIO


def write_atomically(path: Path, content: bytes, mode: int = 0o600) -> None:
    with _replacing(path, path.with_name(f".{path.name}.partial"), mode) as file:
        file.write(content)


@contextmanager
def open_output(path: Path) -> Iterator[BinaryIO]:
    """Like `path.open("wb")`, but the file appears under its name only when it is complete."""
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()
    partial = target.with_name(f".rigwatch-{os.urandom(6).hex()}.partial")
    mode = S_IMODE(target.stat().st_mode) if target.exists() else None
    try:
        with _replacing(target, partial, mode) as file:
            yield file
    except OSError as error:
        if error.filename == str(partial):
            error.filename = str(path)
        raise


def write_output(path: Path, content: bytes) -> None:
    with open_output(path) as file:
        file.write(content)


@contextmanager
def _replacing(path: Path, partial: Path, mode: int | None) -> Iterator[BinaryIO]:
    """Writes to `partial` and then renames it to `path`. With no `mode`, the umask applies."""

    def create(name: str, flags: int) -> int:
        return os.open(name, flags, 0o666 if mode is None else mode)

    partial.unlink(missing_ok=True)
    try:
        with open(partial, "xb", opener=create) as file:
            if mode is not None:
                partial.chmod(mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    # Syncing the folder makes the rename survive a power cut. Windows cannot open a folder.
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
