"""The daemon against the real Moonraker and the real Klipper, with no edit for rigwatch.

python -m tests.live.moonraker PYTHON KLIPPER

PYTHON has Moonraker and Klipper's requirements. KLIPPER is Klipper's source, with the
out/klipper.dict of a build for a Linux process. Klipper writes its steps to a file, so there is
no board, and moves take no time.
"""

import json
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path

from edge.shared.config import MoonrakerSettings
from firmware_protocol.errors import RigwatchError
from firmware_protocol.messages import SendTestAlert
from simulator import PAPER_MOTION, Day, Printer, Simulation
from simulator.terminal import SensorTerminal
from tests.live.isolation import confine_to_loopback
from tests.support.rig import EdgeProcess, edge_command
from tests.support.services import enrol_with_own_broker
from tests.support.waiting import wait_for
from trainer.rigs.client import RigClient
from trainer.store.workspace import Workspace
from trainer.workflows.label import start_checkup

MOONRAKER = """
[server]
host: 127.0.0.1
klippy_uds_address: {root}/klippy.sock
[machine]
provider: none
validate_service: False
validate_config: False
[authorization]
trusted_clients: {trusted}
"""
TOWER = """
[stepper_{name}]
step_pin: gpio{pin}1
dir_pin: gpio{pin}2
endstop_pin: gpio{pin}3
microsteps: 16
rotation_distance: 40
position_endstop: 300
arm_length: 250
"""
PRINTER = """
[mcu]
serial: {root}/unused
[printer]
kinematics: delta
max_velocity: 300
max_accel: 3000
delta_radius: 120
print_radius: 100
[virtual_sdcard]
path: {root}/printer_data/gcodes
[pause_resume]
[respond]
[input_shaper]
shaper_freq_x: 38.6
shaper_freq_y: 45
[adxl345]
cs_pin: None
spi_bus: spidev0.0
"""


def get(path, **body):
    request = urllib.request.Request(
        f"{MoonrakerSettings().address}/{path}",
        json.dumps(body).encode() if body else None,
        {"Content-Type": "application/json"},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        return json.load(answer)["result"]


def gcode(script):
    get("printer/gcode/script", script=script)


@contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def moonraker(python, root, trusted="127.0.0.1"):
    settings = MOONRAKER.format(root=root, trusted=trusted)
    (root / "printer_data/config/moonraker.conf").write_text(settings)
    return running(python, "-m", "moonraker", "--datapath", root / "printer_data")


def klipper(python, source, root):
    config = root / "printer_data/config/printer.cfg"
    towers = (TOWER.format(name=name, pin=pin) for pin, name in enumerate("abc", 1))
    config.write_text(PRINTER.format(root=root) + "".join(towers))
    sockets = ["-a", root / "klippy.sock", "-I", root / "tty"]
    return running(*klippy_command(python, source, root, config), *sockets)


def klippy_command(python, source, root, config):
    hooked = [python, Path(__file__).with_name("hooked_klippy.py"), source, root]
    no_board = ["-o", root / "steps", "-d", f"{source}/out/klipper.dict"]
    return [*hooked, config, "-l", root / "klippy.log", *no_board]


def check(python, source, root, stack):
    rig = Workspace(root).rig()
    simulation = Simulation(Printer.draw(0), Day.draw(0), PAPER_MOTION, loop=True)
    sensor = stack.enter_context(SensorTerminal(simulation, root / "port", saved_rate_hz=100))
    daemon = stack.enter_context(
        EdgeProcess(root / "pi", sensor.path, rig.config_path, moonraker={})
    )
    rig_client = stack.enter_context(RigClient(rig.workspace, collect=True))

    def printer_is(state):
        wait_for(lambda: (now := rig_client.state(rig.name)) and now.printer == state, state)

    def refusal():
        try:
            start_checkup(rig_client, rig, bed_is_clear=True)
        except RigwatchError as error:
            return str(error)
        return None

    def console():
        return [line["message"] for line in get("server/gcode_store")["gcode_store"]]

    with moonraker(python, root):
        printer_is("not-ready")
        assert "not ready" in refusal()
    print("ok: Moonraker is found; with Klipper down, the printer is not ready")
    stack.enter_context(klipper(python, source, root))
    with moonraker(python, root, trusted="192.0.2.1"):
        daemon.says("Moonraker refuses this machine")
        assert "moonraker: login-refused" in edge_command("doctor", "--config", daemon.config)[1]
    print("ok: a Moonraker that does not trust loopback is named, with the fix")
    stack.enter_context(moonraker(python, root))
    printer_is("standby")

    rig_client.ask(rig, SendTestAlert())
    print("ok: the console shows", wait_for(lambda: [s for s in console() if "echo: rig" in s]))

    (root / "printer_data/gcodes/vase ä.gcode").write_text("G28\nG1 Z12.4\nPAUSE\nG1 Z20\n")
    get("printer/print/start", filename="vase ä.gcode")
    printer_is("paused")
    assert "paused" in refusal()
    sensor.silent = True
    wait_for(lambda: rig.journal.prints() and rig.journal.prints()[0].alerts)
    daemon.kill()
    daemon.start()
    daemon.says("connected to Moonraker", times=4)
    gcode("RESUME")
    wait_for(lambda: rig.journal.prints()[0].outcome == "complete", "the print's end")
    (record,) = rig.journal.prints()
    assert (record.file, record.alerts[0].height_mm) == ("vase ä.gcode", 12.4)
    print("ok: one record across a kill -9:", edge_command("prints", "--config", daemon.config)[1])

    gcode("SDCARD_RESET_FILE\nSET_IDLE_TIMEOUT TIMEOUT=1\nFIRMWARE_RESTART")
    printer_is("standby")
    assert (refused := refusal()) is None, refused
    assert not [line for line in console() if line.startswith("!!")]
    wait_for(lambda: "shaper_freq_y:45" in console()[-2], console)
    print("ok: Klipper takes the check-up, made for its own size, and has its shaper back")


def main(python, source):
    confine_to_loopback()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        root = Path(folder)
        stack.enter_context(enrol_with_own_broker(root))
        (root / "printer_data/config").mkdir(parents=True)
        check(python, source, root, stack)


if __name__ == "__main__":
    main(*sys.argv[1:])
