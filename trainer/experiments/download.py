"""Fetches the CWRU recordings that a folder lacks."""

import http.client
import tempfile
import urllib.request
from pathlib import Path

from firmware_protocol.errors import RigwatchError
from trainer.experiments import cwru

CWRU_URL = "https://engineering.case.edu/sites/default/files"
LARGEST_BYTES = 32 * 2**20
_ATTEMPTS = 3
_TIMEOUT_S = 30


def fetch(folder: Path, state: str, load: int, source: str) -> None:
    """Download one file. It is moved into `folder` only once it reads as the right recording."""
    path = cwru.file_path(folder, state, load)
    url = f"{source.rstrip('/')}/{path.name}"
    if not url.startswith(("http://", "https://")):
        raise RigwatchError(f"{source!r} is not a web address; start it with https://")
    folder.mkdir(parents=True, exist_ok=True)
    for _ in range(_ATTEMPTS):
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            cause = _attempt(url, Path(scratch), state, load)
            if cause is None:
                (Path(scratch) / path.name).replace(path)
                return
    raise RigwatchError(f"{url}: {cause}; try again, give --mirror, or put the file in {folder}")


def _attempt(url: str, scratch: Path, state: str, load: int) -> str | None:
    """Try one download, and return what went wrong, or None."""
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_S) as response:
            content = response.read(LARGEST_BYTES + 1)
            if len(content) > LARGEST_BYTES:
                return f"it is over {LARGEST_BYTES >> 20} MiB"
            if response.length:
                return "the download was cut short"
    except (OSError, ValueError, http.client.HTTPException) as error:
        return " ".join(str(getattr(error, "reason", error)).split())
    cwru.file_path(scratch, state, load).write_bytes(content)
    try:
        cwru.read(scratch, state, load)
    except (RigwatchError, IndexError):
        return "it is not that recording"
    return None
