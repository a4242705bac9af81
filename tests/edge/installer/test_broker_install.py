"""systemd/broker.sh beside the owner's Mosquitto, both real, under a stand-in for systemctl."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from msgspec.structs import replace

from edge.shared.config import Broker, load_config
from edge.shared.mqtt import BrokerError, Connection, LoginRefused
from tests.support.broker import free_port
from tests.support.rig import ROOT
from tests.support.waiting import wait_for
from trainer.enrolment.enrol import initialise

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not Path("/usr/sbin/mosquitto").exists(), reason="needs root and Mosquitto"
)

SET_UPS = {
    "anonymous": {"mine.conf": "{listener}\nallow_anonymous true"},
    "own password file": {"mine.conf": "{listener}\npassword_file {passwords}"},
    "per listener": {"a.conf": "per_listener_settings true\n{listener}\npassword_file {passwords}"},
    "anonymous in a later file": {"a.conf": "{listener}", "zz.conf": "allow_anonymous true"},
    # With no `listener`, Mosquitto serves anyone on loopback, at 1883 unless told otherwise.
    "stock": {},
}


class BrokerInstall:
    def __init__(self, root, set_up):
        self.root, self.etc, self.port = root, root / "etc/mosquitto", free_port()
        self.unit = root / "etc/systemd/system/rigwatch-broker.service"
        self.owner = Broker(host="127.0.0.1", port=self.port)
        self.processes, self.stock = [], not SET_UPS[set_up]
        (self.etc / "conf.d").mkdir(parents=True)
        (self.etc / "mosquitto.conf").write_text(f"include_dir {self.etc}/conf.d\n")
        fields = {"listener": f"listener {self.port} 127.0.0.1", "passwords": self.etc / "pw"}
        for name, text in SET_UPS[set_up].items():
            (self.etc / "conf.d" / name).write_text(text.format(**fields) + "\n")
            if "password_file" in text:
                subprocess.run(
                    ["mosquitto_passwd", "-c", "-b", self.etc / "pw", "me", "pw"], check=True
                )
                (self.etc / "pw").chmod(0o644)
                self.owner = replace(self.owner, username="me", password="pw")
        (root / "systemctl").write_text(f'#!/bin/sh\necho "$@" >>{root}/asked\n')
        (root / "systemctl").chmod(0o755)

    def enrol(self, port):
        initialise(self.root / "workspace", pi=f"127.0.0.1:{port}")
        self.rig = load_config(self.root / "workspace/rigs/delta.toml").broker
        return self.root / "workspace/broker"

    def sh(self, *arguments):
        env = {"PATH": f"{self.root}:{os.environ['PATH']}", "DESTDIR": str(self.root)}
        return subprocess.run(["sh", *arguments], env=env, capture_output=True, text=True)

    def theirs(self):
        return {path: path.read_bytes() for path in self.etc.rglob("*") if path.is_file()}

    def boot(self):
        command = ["/usr/sbin/mosquitto", "-c", self.etc / "mosquitto.conf"]
        self.processes.append(subprocess.Popen(command + ["-p", str(self.port)] * self.stock))
        unit = dict(re.findall(r"(?m)^(\w+)=(.*)", self.unit.read_text()))
        how = {"cwd": unit["WorkingDirectory"], "user": unit["User"]}
        self.processes.append(subprocess.Popen(shlex.split(unit["ExecStart"]), **how))

    def check_both_brokers(self):
        def admits(login):
            with suppress(BrokerError), Connection(login):
                return True

        self.boot()
        wait_for(lambda: admits(self.owner) and admits(self.rig), timeout=20)
        with pytest.raises(LoginRefused):
            Connection(replace(self.rig, username=None, password=None)).connect()


@pytest.fixture(params=SET_UPS)
def pi(request):
    # Not tmp_path, which the user `mosquitto` may not enter.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield (pi := BrokerInstall(Path(folder), request.param))
        for process in pi.processes:
            process.terminate()
            process.wait()


def test_the_owners_broker_and_its_files_are_left_alone(pi):
    before = pi.theirs()
    done = pi.sh(pi.enrol(free_port()) / "install.sh")
    assert done.returncode == 0, done.stderr
    assert pi.theirs() == before and "mosquitto" not in (pi.root / "asked").read_text()
    pi.check_both_brokers()


def test_an_upgrade_moves_out_of_the_owners_broker_with_the_same_logins(pi):
    before, folder = pi.theirs(), pi.enrol(free_port())
    old = shutil.copytree(folder, pi.etc / "rigwatch", ignore=lambda *_: ["install.sh"])
    settings = (old / "mosquitto.conf").read_text().replace(" ./", f" {old}/")
    (old / "mosquitto.conf").unlink()
    (pi.etc / "conf.d/rigwatch.conf").write_text(f"{settings}listener {pi.port} 127.0.0.1\n")
    done = pi.sh(ROOT / "systemd/broker.sh", old)
    assert done.returncode == 0, done.stderr
    assert pi.theirs() == before and "restart mosquitto\n" in (pi.root / "asked").read_text()
    pi.check_both_brokers()


@pytest.mark.parametrize("pi", ["anonymous"], indirect=True)
def test_the_owners_port_is_not_taken_and_the_unit_is_clean(pi):
    done = pi.sh(pi.enrol(pi.port) / "install.sh")
    assert done.returncode == 1 and f"--pi HOST:{pi.port + 1}" in done.stderr
    assert not pi.unit.exists() and not (pi.root / "asked").exists()
    assert pi.sh(pi.enrol(free_port()) / "install.sh").returncode == 0
    verified = subprocess.run(["systemd-analyze", "verify", pi.unit], capture_output=True)
    assert verified.returncode == 0 and b"rigwatch" not in verified.stderr
