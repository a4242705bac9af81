"""The daemon as a process: one per state folder, a rate-limited log, and a clean shutdown."""

import fcntl
import logging
import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

from edge.daemon import memory
from edge.daemon.service import Daemon
from edge.models.model_folder import ModelFolder
from edge.sensor.port import check_could_be_port
from edge.shared.config import Config
from firmware_protocol.errors import RigwatchError

log = logging.getLogger(__name__)

MAX_LINES_A_MINUTE = 30


class Throttle(logging.Filter):
    """Limits each module's log lines, so a flood neither wears the SD card nor hides others."""

    def __init__(self) -> None:
        super().__init__()
        self._minute = 0
        self._counts: dict[str, int] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute, self._counts = minute, {}
        count = self._counts[record.name] = self._counts.get(record.name, 0) + 1
        return count <= MAX_LINES_A_MINUTE


def run_daemon(config: Config) -> None:
    """Run until SIGTERM or SIGINT."""
    handler = logging.StreamHandler()
    handler.addFilter(Throttle())
    layout = "%(message)s" if "JOURNAL_STREAM" in os.environ else "%(asctime)s %(message)s"
    logging.basicConfig(level=logging.INFO, format=layout, datefmt="%X", handlers=[handler])

    memory.configure_malloc()
    check_could_be_port(config.sensor.port)
    _lock_state_folder(config.state_path)
    model_folder = ModelFolder(config.state_path / "models")
    model_folder.watch_for_crashes()
    daemon = Daemon(config, model_folder)
    failures = []

    def thread_died(failure: threading.ExceptHookArgs) -> None:
        failures.append(failure.exc_value)
        daemon.stop()

    threading.excepthook = thread_died
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: daemon.stop())
    log.info(
        "rig %s: sensor on %s, broker at %s, state in %s",
        *(
            config.rig,
            config.sensor.accelerometer or config.sensor.port,
            config.broker.address,
            config.state_path,
        ),
    )
    daemon.run()
    if failures:  # Exit with an error, so that systemd restarts the daemon with all its threads.
        raise RuntimeError("a thread of the daemon died") from failures[0]


def _lock_state_folder(folder: Path) -> None:
    """Lock the folder until this process ends. Disk errors are reported elsewhere."""
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        fcntl.flock(os.open(folder, os.O_RDONLY | os.O_DIRECTORY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise RigwatchError(
            f"another rigwatch-edge is using {folder}; stop it (`sudo systemctl stop "
            "rigwatch-edge`), or give this one its own `state_dir`"
        ) from None
    except OSError:
        pass
