"""A simulated printer on a pseudo-terminal, with the real daemon reading it."""

import subprocess
import sys
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import tomlkit

from firmware_protocol.checkup import Geometry, checkup_gcode
from firmware_protocol.errors import RigwatchError
from simulator import Day, Printer, Simulation
from simulator.terminal import SensorTerminal
from trainer.rigs.client import RigClient
from trainer.store.workspace import Rig, write_secret

CHECKUP = checkup_gcode(Geometry(radius_mm=100, height_mm=300, speed_mm_s=100))

_TIMEOUT_S = 60.0

T = TypeVar("T")


@dataclass(frozen=True)
class SimulatedRig:
    rig: Rig
    rig_client: RigClient
    printer: SensorTerminal
    daemon: subprocess.Popen[bytes]
    log: Path

    def until(self, condition: Callable[[], T | None], what: str) -> T:
        self.rig_client.wait(lambda: condition() or self.daemon.poll() is not None, _TIMEOUT_S)
        if result := condition():
            return result
        last = self.log.read_text().strip().rpartition("\n")[2]
        raise RigwatchError(f"the demo timed out waiting for {what}; the daemon last said: {last}")


@contextmanager
def running_simulated_rig(
    rig: Rig, rig_client: RigClient, printer: Printer, day: Day, speed: float
) -> Iterator[SimulatedRig]:
    """Start the simulated printer and the daemon. `speed` is a multiple of real time."""
    folder = rig.workspace.root / "pi"
    port, config, log = folder / "sensor", folder / "edge.toml", folder / "edge.log"
    settings = tomllib.loads(rig.config_path.read_text())
    settings["sensor"] = {"port": str(port), "clock_speed": speed}
    write_secret(config, tomlkit.dumps(settings))
    earlier = rig_client.state(rig.name)
    command = [sys.executable, "-P", "-m", "edge", "run", "--config", str(config)]
    with (
        SensorTerminal(Simulation(printer, day), port, speed=speed) as terminal,
        log.open("ab") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as daemon,
    ):

        def ready() -> bool:
            state = rig_client.state(rig.name)
            fresh = state is not None and (earlier is None or state.run != earlier.run)
            return fresh and state is not None and state.sensor == "ok" and state.rate_hz == 100

        try:
            simulated = SimulatedRig(rig, rig_client, terminal, daemon, log)
            simulated.until(ready, "the daemon to set the sensor up")
            yield simulated
        finally:
            daemon.terminate()
