"""The real daemon as a process of its own, and ports to feed it from."""

import io
import os
import signal
import subprocess
import sys
import termios
import tomllib
import tty
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest
import tomlkit

from edge.cli import main
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]


class Process:
    """`python -m ...`, with all that it prints kept in a file."""

    def __init__(self, log, *arguments, env=None):
        self.log = Path(log)
        self.command = [sys.executable, "-m", *map(str, arguments)]
        self.env = {**os.environ, **(env or {})}
        self.process = None
        self.log.touch()

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, cwd=ROOT, env=self.env
            )
        return self

    @property
    def output(self):
        return self.log.read_text()

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def says(self, text, times=1):
        wait_for(lambda: self.output.count(text) >= times, lambda: f"{text!r} in:\n{self.output}")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Returns the exit status."""
        if self.running:
            self.process.send_signal(signal.SIGTERM)
            try:
                self.process.wait(60)
            finally:
                self.process.kill()
        return self.process and self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        print(f"--- {self.log.name}\n{self.output}")  # pytest shows this if the test fails.


class EdgeProcess(Process):
    """`rigwatch-edge run` with a copy of `config`, if given, updated with `tables`."""

    def __init__(self, folder, port, config=None, *, clock_speed=1, env=None, **tables):
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self.config, self.state = folder / "edge.toml", folder / "edge.state"
        sensor = {"port": str(port), "clock_speed": clock_speed, **tables.pop("sensor", {})}
        self._tables = {"sensor": sensor, **tables}
        self.enrol(config)
        super().__init__(folder / "edge.log", "edge", "run", "--config", self.config, env=env)

    def enrol(self, config):
        """Replace the config, which takes effect at the next start."""
        settings = tomllib.loads(Path(config).read_text()) if config else {}
        for name, value in self._tables.items():
            settings[name] = settings.get(name, {}) | value if isinstance(value, dict) else value
        self.config.write_text(tomlkit.dumps(settings))


class Wire:
    """A bare pseudo-terminal behind a stable name, for playing bytes into."""

    def __init__(self, link):
        self.path = Path(link)
        self.plug()

    def plug(self):
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.path.symlink_to(os.ttyname(self._slave))

    def unplug(self):
        self.path.unlink()
        os.close(self._master)
        os.close(self._slave)

    @property
    def baud(self):
        """The port's baud rate, as a termios constant."""
        return termios.tcgetattr(self._slave)[4]

    def play(self, data):
        """Blocks while the reader is behind. Opening a port flushes it, so wait for that first."""
        view = memoryview(data)
        while view:
            view = view[os.write(self._master, view) :]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.path.is_symlink():
            self.unplug()


def edge_command(*arguments):
    """Run `rigwatch-edge` in this process. Returns its exit status and all that it printed."""
    printed = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    umask = os.umask(0o022)
    with (
        mock.patch("sys.argv", ["rigwatch-edge", *map(str, arguments)]),
        redirect_stdout(printed),
        redirect_stderr(printed),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    os.umask(umask)
    status = ended.value.code
    if isinstance(status, str):
        print(status, file=printed)
    return int(bool(status)), printed.buffer.getvalue().decode()


def edge_error(*arguments):
    """Run a command that must fail, and return its one line of error."""
    status, printed = edge_command(*arguments)
    assert status == 1 and len(printed.splitlines()) == 1, printed
    return printed
