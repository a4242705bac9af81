"""The device's end of a serial port: a pseudo-terminal whose symlink survives replugging."""

import os
import select
import struct
import sys
import time
from pathlib import Path

from firmware_protocol.errors import RigwatchError

if sys.platform == "win32":
    raise RigwatchError("a simulated port needs a pseudo-terminal, which Windows lacks; use WSL")

import fcntl
import termios
import tty

_FLUSH_TIMEOUT_S = 1.0


class PseudoPort:
    """Never blocks. Not thread-safe."""

    def __init__(self, link: Path) -> None:
        # A link left by a killed simulator may be replaced, but a user's file or port may not.
        stale = link.is_symlink() and link.readlink().parent == Path("/dev/pts")
        if os.path.lexists(link) and not stale:
            raise RigwatchError(f"{link} already exists; name a new path for the simulated port")
        if not link.parent.is_dir():
            raise RigwatchError(f"there is no folder {link.parent}; name a port in one that exists")
        self.link = link
        self.listening = False
        """A reader has the port open, and has done the flush that comes with opening it."""
        self._opened_at: float | None = None
        self._plugged = False
        self._master, self._name = _open_terminal()

    def plug(self) -> None:
        self.link.unlink(missing_ok=True)
        self.link.symlink_to(self._name)
        self._plugged = True

    def unplug(self) -> None:
        """The reader gets an I/O error, and the port will return under another device number."""
        following = _open_terminal()
        self.close()
        self._master, self._name = following

    def close(self) -> None:
        if self._plugged and self.link.is_symlink() and self.link.readlink() == Path(self._name):
            self.link.unlink()
        os.close(self._master)
        self._plugged, self.listening, self._opened_at = False, False, None

    def read(self) -> bytes:
        """What the reader wrote. Call it often: it also keeps `listening` up to date."""
        received = b""
        while True:
            try:
                packet = os.read(self._master, 4096)
            except BlockingIOError:
                break
            except OSError:
                packet = b""
            if not packet:
                self.listening, self._opened_at = False, None
                return received
            received += packet[1:]
            self.listening |= bool(packet[0] & termios.TIOCPKT_FLUSHREAD)
        # A reader such as `cat` never flushes.
        self._opened_at = self._opened_at or time.monotonic()
        self.listening |= time.monotonic() - self._opened_at > _FLUSH_TIMEOUT_S
        return received

    def write(self, data: bytes) -> int:
        """Returns how many of the bytes there was room for."""
        try:
            return os.write(self._master, data)
        except BlockingIOError:
            return 0

    def unread(self) -> bool:
        """Whether written bytes still wait for the reader."""
        slave = os.open(self._name, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            return bool(select.select([slave], [], [], 0)[0])
        finally:
            os.close(slave)


def _open_terminal() -> tuple[int, str]:
    master, slave = os.openpty()
    name = os.ttyname(slave)
    tty.setraw(slave)
    # With no slave of our own, reading the master fails for as long as nobody has the port open.
    os.close(slave)
    # In packet mode, the first byte of each read reports the reader's flushes.
    fcntl.ioctl(master, termios.TIOCPKT, struct.pack("i", 1))
    os.set_blocking(master, False)
    return master, name
