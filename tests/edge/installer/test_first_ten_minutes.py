"""The guide's path: the installer, the real daemon and Apprise, and stand-ins for the printer."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from edge.daemon import control
from edge.installer.klipper_macros import MACROS_FILE
from edge.pipeline.model import FACTORY_FILE
from simulator import AccelerometerSimulation, Day, Simulation
from simulator.accelerometer import CSV_HEADER, RATE_HZ, encode_csv
from simulator.terminal import SensorTerminal
from tests.support.baseline import ORDINARY
from tests.support.broker import free_port
from tests.support.inbox import Inbox
from tests.support.klipper import Klipper, MoonrakerServer, write_printer_cfg
from tests.support.rig import EdgeProcess, edge_command
from tests.support.waiting import wait_for
from tests.support.workspace import Cli

pytestmark = pytest.mark.skipif(not shutil.which("systemctl"), reason="needs systemd's tools")

SPEED = 30
PRINTER = "[printer]\nkinematics: delta\n[adxl345 head]\ncs_pin: PA1\n"


class InstalledPi(ExitStack):
    def __init__(self, root, *options, port="unused", **edge):
        super().__init__()
        with ExitStack() as if_it_fails:
            if_it_fails.push(self)
            self._install(root, options, port, edge)
            if_it_fails.pop_all()

    def _install(self, root, options, port, edge):
        self.klipper, self.inbox = Klipper(), self.enter_context(Inbox())
        self.moonraker = self.enter_context(MoonrakerServer(self.klipper))
        config = write_printer_cfg(root, "/dev/ttyAMA0", PRINTER)
        port_line = f"port: {self.moonraker.url.rpartition(':')[2]}"
        config.with_name("moonraker.conf").write_text(f"[server]\n{port_line}")
        status, printed = edge_command(
            "install", "--root", root, "--notify", self.inbox.url, "--klipper", *options
        )
        assert status == 0, printed
        self.klipper.load_macros(config.with_name(MACROS_FILE).read_text())
        installed = root / "etc/rigwatch/edge.toml"
        self.edge = EdgeProcess(root / "pi", port, installed, broker={"port": free_port()}, **edge)
        self.enter_context(self.edge).says("connected to Moonraker")

    def check_up(self, command):
        """The console's lines about it."""
        before = len(self.klipper.console)
        self.klipper.run(command)
        console = self.klipper.console
        wait_for(lambda: "Tower C" in str(console[before:]), lambda: f"a verdict in {console}")
        self.edge.says("check-up: ")
        return "\n".join(wait_for(lambda: self.klipper.at_rest and console[before:]))


def test_install_two_checkups_a_loose_belt_and_a_notification_that_names_it(tmp_path):
    simulation = Simulation(ORDINARY, Day.draw(1))
    with (
        SensorTerminal(simulation, tmp_path / "tty", speed=SPEED, saved_rate_hz=100) as printer,
        InstalledPi(tmp_path, port=printer.path, clock_speed=SPEED) as pi,
    ):

        def move(lines):
            printer.play("\n".join(lines))
            wait_for(lambda: not printer.remaining_s)

        pi.klipper.mover = move
        pi.edge.says("the sensor sends")
        assert "run one more" in pi.check_up("RIGWATCH_CHECKUP HEALTHY=1")
        assert "2 healthy check-ups" in pi.check_up("RIGWATCH_CHECKUP HEALTHY=1")
        assert pi.inbox.messages == []
        printer.loosen("SB-2")
        assert "the belt of tower B" in pi.check_up("RIGWATCH_CHECKUP")
        (message,) = wait_for(lambda: pi.inbox.messages)
        assert "SB-2" in message["title"] and "the belt of tower B" in message["message"]
        assert "torch" not in Path(f"/proc/{pi.edge.process.pid}/maps").read_text()
    assert "Traceback" not in pi.edge.output


def test_the_printers_accelerometer_is_read_only_in_checkups_and_its_csv_agrees(tmp_path):
    faults, streamed = {}, []
    with InstalledPi(tmp_path, "--accelerometer") as pi:

        def move(lines):
            run = AccelerometerSimulation(
                ORDINARY, Day.draw(len(streamed)), "\n".join(lines), faults=faults
            )
            streamed.append(run.read(round(RATE_HZ * (run.remaining_s + 3))))
            wait_for(lambda: pi.moonraker.subscribers, "the subscription")
            pi.moonraker.stream(streamed[-1])

        pi.klipper.mover = move
        assert not pi.moonraker.subscribers
        pi.check_up("RIGWATCH_CHECKUP HEALTHY=1")
        faults["SB-2"] = 1
        said = pi.check_up("RIGWATCH_CHECKUP")
        assert "the belt of tower B" in said and "no gyro" in said
        wait_for(lambda: not pi.moonraker.subscribers, "the chip to rest")
        state = control.ask(pi.edge.state)
        assert state.state == "between-checkups" and "prints are not watched" in state.detail

        pi.moonraker.chip_error = "Invalid adxl345 id (got 0 vs e5)"
        pi.klipper.run("_RIGWATCH_SAVE")
        pi.edge.says("raised: refused")
        assert "Invalid adxl345 id" in control.ask(pi.edge.state).detail
    assert "Traceback" not in pi.edge.output

    (csv := tmp_path / "adxl345.csv").write_bytes(CSV_HEADER + encode_csv(streamed[-1]))
    printed = Cli(tmp_path)("diagnose", csv, "--model", FACTORY_FILE, "--events")
    (checkup,) = [e for e in map(json.loads, printed.splitlines()) if e["type"] == "checkup"]
    live = [tower.resonance_hz for tower in state.checkup.towers]
    np.testing.assert_allclose([t["resonance_hz"] for t in checkup["towers"]], live, rtol=0.005)
