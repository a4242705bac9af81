"""A real Mosquitto on a free loopback port, and a client that listens to it."""

import getpass
import os
import re
import shutil
import signal
import socket
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from edge.shared.config import Broker
from edge.shared.mqtt import Connection
from firmware_protocol.messages import decode
from tests.support.waiting import wait_for


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Mosquitto:
    """Anonymous and without persistence, unless `config` gives the whole file's text.

    A given config must listen on 127.0.0.1:`port`.
    """

    def __init__(self, folder, config=None, port=None):
        self.program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        if self.program is None:
            pytest.skip("needs Mosquitto: apt install mosquitto")
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.settings = Broker(host="127.0.0.1", port=self.port)
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.log = Path(folder) / "test-mosquitto.log"
        self.config = Path(folder) / "test-mosquitto.conf"
        plain = f"listener {self.port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n"
        # When started by root it would switch to the `mosquitto` user, who cannot read a test's
        # files.
        self.config.write_text(f"user {getpass.getuser()}\n{config or plain}")
        self.process = None

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [self.program, "-c", self.config], stdout=log, stderr=log, cwd=self.config.parent
            )
        wait_for(self._listening, "Mosquitto to listen")
        return self

    def _listening(self):
        assert self.process.poll() is None, f"Mosquitto exited:\n{self.log.read_text()}"
        ports = re.findall(r"^listener (\d+)", self.config.read_text(), re.MULTILINE)
        with socket.socket() as probe:  # Listeners open in order, so probe the last.
            return probe.connect_ex(("127.0.0.1", int(ports[-1]))) == 0

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        if self.process is not None:
            self.resume()
            self.process.terminate()
            self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class Listener:
    """Keeps every (topic, payload) that it receives, and can publish."""

    def __init__(self, broker, *subscriptions):
        self.heard = []
        self._by_leaf = defaultdict(list)
        self.connection = Connection(
            broker,
            subscriptions=subscriptions or ["#"],
            on_message=self._hear,
        )
        self.publish = self.connection.publish

    def on(self, leaf, kind=None):
        """The payloads so far whose topic ends in `leaf`, decoded if `kind` is given."""
        payloads = self._by_leaf[leaf][:]
        return payloads if kind is None else [decode(p, kind) for p in payloads]

    def last(self, leaf, kind):
        return next((decode(payload, kind) for payload in self._by_leaf[leaf][-1:]), None)

    def _hear(self, topic, payload, _retained):
        levels = topic.split("/")
        for level in range(len(levels)):
            self._by_leaf["/".join(levels[level:])].append(payload)
        self.heard.append((topic, payload))

    def __enter__(self):
        self.connection.connect()
        return self

    def __exit__(self, *_):
        self.connection.close()
