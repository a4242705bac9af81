"""The serial port. Every way in which it can fail becomes a PortError."""

import errno
import os
import select
import stat
import termios
from contextlib import suppress
from pathlib import Path

import serial

from edge.sensor.conditions import Condition
from firmware_protocol.errors import RigwatchError

STABLE_NAMES = Path("/dev/serial/by-path")
"""Names in by-id would clash: a CH340 has no serial number, and a printer may have one too."""
_MAX_PER_READ = 2**16
_FULL_BUFFER = 2048


class PortError(RigwatchError):
    def __init__(self, name: str, detail: str) -> None:
        super().__init__(detail)
        self.condition = Condition(name, detail)


def check_could_be_port(path: str) -> None:
    """Refuse a path that exists but is no device. A missing port may still be plugged in."""
    with suppress(OSError):
        if not stat.S_ISCHR(Path(path).stat().st_mode):
            raise PortError(
                "unplugged",
                f"{path} is not a serial port; `rigwatch-edge doctor` finds the sensor's port, "
                "and `rigwatch import` reads a capture",
            )


def stable_name(path: str) -> str:
    """A name that still leads to this device if it is replugged and gets another ttyUSB number."""
    if not Path(path).is_symlink():
        for link in sorted(STABLE_NAMES.glob("*")):
            if link.resolve() == Path(path).resolve():
                return str(link)
    return path


def _cannot_open(path: str, error: Exception) -> PortError:
    code = getattr(error, "errno", None)
    if code in (errno.EACCES, errno.EPERM):
        return PortError(
            "no-permission",
            f"not allowed to open {path}; add this user to the dialout group "
            "(`sudo usermod -aG dialout $USER`) and log in again",
        )
    if code in (errno.EBUSY, errno.EAGAIN):
        return PortError(
            "busy",
            f"{path} is in use by another program; stop that one (`sudo fuser -v {path}` names it)",
        )
    cause = os.strerror(code) if code else "not a serial port"
    return PortError(
        "unplugged",
        f"cannot open {path} ({cause}); plug the sensor in, or find its port with "
        "`rigwatch-edge doctor`",
    )


class Port:
    def __init__(self, path: str, baud: int) -> None:
        self.path = path
        check_could_be_port(path)
        try:
            self._serial = serial.Serial(path, baud, timeout=0, exclusive=True)
        except (OSError, termios.error, ValueError) as error:
            raise _cannot_open(path, error) from None
        self._fd = self._serial.fileno()

    def read(self, wait_s: float = 0) -> bytes:
        """All that has arrived, after waiting at most `wait_s` for the first byte."""
        try:
            if wait_s > 0 and not select.select([self._fd], [], [], wait_s)[0]:
                return b""
            data = piece = os.read(self._fd, _MAX_PER_READ)
        except BlockingIOError:
            return b""
        except OSError:
            raise self._lost() from None
        if wait_s > 0 and not data:  # A port that has hung up is readable but gives no bytes.
            raise self._lost()
        # The terminal layer returns at most 4 KiB a read. An error here shows at the next call.
        with suppress(OSError):
            while len(piece) >= _FULL_BUFFER and len(data) < _MAX_PER_READ:
                data += (piece := os.read(self._fd, _MAX_PER_READ))
        return data

    def write(self, data: bytes) -> None:
        """Never blocks, and ignores errors: the caller checks a command by its effect."""
        with suppress(OSError):
            os.write(self._fd, data)

    def check_not_replaced(self) -> None:
        with suppress(OSError):
            if Path(self.path).stat().st_rdev != os.fstat(self._fd).st_rdev:
                raise self._lost()

    def close(self) -> None:
        self._fd = -1
        with suppress(OSError, termios.error):
            self._serial.close()

    def _lost(self) -> PortError:
        return PortError(
            "unplugged", f"{self.path} went away; check the sensor's cable and its power"
        )
