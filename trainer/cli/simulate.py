"""`rigwatch simulate`."""

import codecs
import math
import re
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge.shared.files import open_output
from firmware_protocol.errors import RigwatchError
from trainer.cli.shared import PATH, Duration, echo_json, json_option, say

if TYPE_CHECKING:
    from firmware_protocol.checkup import Geometry

_LONGEST_S = 31 * 86400
_PRINT_S = 600
_LARGEST_GCODE_BYTES = 200 * 2**20
_MOTION_COMMAND = re.compile(rb"(?<![A-Z])G\d", re.IGNORECASE)
_SEED = click.IntRange(0, 2**32 - 1)


@click.command()
@click.option("--out", type=PATH, metavar="FILE", help="Write the sensor's bytes to this file.")
@click.option("--port", type=PATH, metavar="PATH", help="Serve them on a new serial port instead.")
@click.option(
    "--fault",
    "fault_texts",
    multiple=True,
    metavar="STATE[:SEVERITY]",
    help="SB-1 to SB-3, JB-1 to JB-12, fan, drag or hotend; repeat it for several. "
    "Severity 1 is the paper's, and a belt below 0 is too tight.",
)
@click.option("--after", type=Duration(_LONGEST_S), default="0", help="When the faults start.")
@click.option(
    "--seconds",
    type=Duration(_LONGEST_S),
    help="Repeat the motion for this long.  [default: once for a file, endlessly for a port]",
)
@click.option(
    "--gcode",
    default="checkup",
    show_default=True,
    metavar="FILE|checkup|print|circle|rest",
    help="The motion.",
)
@click.option(
    "--family",
    default="kossel",
    show_default=True,
    metavar="NAME",
    help="The kind of printer: kossel, q5, sr, v400, s1, predator or small.",
)
@click.option(
    "--printer", type=_SEED, default=0, show_default=True, help="The seed of the printer's build."
)
@click.option(
    "--seed",
    type=_SEED,
    help="The seed of the sensor's mounting, heading and noise.  [default: a new one]",
)
@click.option(
    "--sensor",
    type=click.Choice(["bwt901", "adxl345"]),
    default="bwt901",
    show_default=True,
    help="An adxl345 is written as Klipper's CSV, at about 3,200 Hz.",
)
@click.option(
    "--rate",
    "rate_hz",
    type=click.Choice(["10", "20", "50", "100", "200"]),
    help="The sample rate.  [default: 100 for a file, the factory's 10 for a port]",
)
@click.option("--speed", type=float, default=1.0, help="Run a port at this multiple of real time.")
@click.option(
    "--firmware",
    type=click.Choice(["at-once", "power-cycle"]),
    default="at-once",
    show_default=True,
    help="When a port's sensor obeys new settings. SIGUSR1 switches it off and on.",
)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@json_option
def simulate(
    out: Path | None,
    port: Path | None,
    fault_texts: tuple[str, ...],
    after: float,
    seconds: float | None,
    gcode: str,
    family: str,
    printer: int,
    seed: int | None,
    sensor: str,
    rate_hz: str | None,
    speed: float,
    firmware: str,
    force: bool,
    as_json: bool,
) -> None:
    """Simulate a delta printer and its sensor, into a file or on a serial port."""
    if (out is None) == (port is None):
        raise click.UsageError("give either --out FILE or --port PATH")
    if out is not None and (speed != 1 or firmware != "at-once"):
        raise click.UsageError("--speed and --firmware are for a --port")
    if sensor == "adxl345" and (port is not None or rate_hz):
        raise click.UsageError("--port and --rate are for the bwt901")
    import secrets

    from firmware_protocol.packets import encode_samples
    from simulator import AccelerometerSimulation, Day, Printer, Simulation, accelerometer
    from simulator.simulation import checked_faults
    from simulator.toolpaths import toolpath

    faults = checked_faults(dict(_fault(text) for text in fault_texts if text.lower() != "normal"))
    seed = secrets.randbelow(2**32) if seed is None else seed
    machine, day = Printer.draw(printer, family.lower()), Day.draw(seed)
    motion = (
        toolpath(machine, seed, _PRINT_S) if gcode == "print" else _motion(gcode, machine.geometry)
    )
    at_first, loop = None if after else faults, seconds is not None or port is not None
    simulation: AccelerometerSimulation | Simulation
    encode: Callable[[Any], bytes]
    if sensor == "adxl345":
        rate, header = accelerometer.RATE_HZ, accelerometer.CSV_HEADER
        encode = accelerometer.encode_csv
        simulation = AccelerometerSimulation(machine, day, motion, faults=at_first, loop=loop)
    else:
        rate, header, encode = int(rate_hz or 100), b"", encode_samples
        simulation = Simulation(machine, day, motion, rate_hz=rate, faults=at_first, loop=loop)
    if seconds is None:
        # The duration is counted by the sensor's own clock, which may run fast.
        once_s = simulation.remaining_s / (simulation.period_s * rate)
        seconds = math.inf if port else once_s or 60.0
    if faults and after >= seconds:
        raise RigwatchError(f"the run ends at {seconds:.0f} s, before the fault; lower --after")
    facts = {
        "family": machine.family,
        "printer": printer,
        "seed": seed,
        "faults": faults,
        "after_s": after,
    }

    def announce(text: str, **more: object) -> None:
        if as_json:
            return echo_json(more | facts)
        return say(f"{text} (simulated {machine.family} printer {printer}, seed {seed}).")

    if out is not None:
        samples = round(seconds * rate)
        if out.is_file() and not force:
            raise RigwatchError(f"{out} exists; name a new file, or add --force to replace it")
        healthy = min(round(after * rate), samples)
        with open_output(out) as file:
            file.write(header)
            for stretch in (healthy, samples - healthy):
                for start in range(0, stretch, 10_000):
                    block: Any = simulation.read(min(10_000, stretch - start))
                    file.write(encode(block))
                simulation.set_faults(faults)
        announce(f"Wrote {samples:,} samples at {rate} Hz to {out}", samples=samples, rate_hz=rate)
    elif port is not None and isinstance(simulation, Simulation):
        from simulator.device import Firmware
        from simulator.terminal import SensorTerminal

        saved = float(rate_hz) if rate_hz else None
        with SensorTerminal(
            simulation, port, speed=speed, firmware=Firmware(firmware), saved_rate_hz=saved
        ) as terminal:
            signal.signal(signal.SIGUSR1, lambda *_: terminal.power_cycle())
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            announce(f"Serving on {port} until Ctrl-C", port=str(port))
            try:
                while terminal.running and terminal.time_s < seconds:
                    if terminal.time_s >= after and terminal.faults != faults:
                        terminal.set_faults(faults)
                        say(f"Loosened {', '.join(faults)}.", err=True)
                    time.sleep(0.02)
            except KeyboardInterrupt:
                return


def _fault(text: str) -> tuple[str, float]:
    state, _, severity = text.partition(":")
    try:
        return state, float(severity or 1)
    except ValueError:
        raise RigwatchError(f"{text!r} has no readable severity; write it like JB-3:0.5") from None


def _motion(name: str, geometry: "Geometry") -> str:
    from firmware_protocol.checkup import checkup_gcode
    from simulator import PAPER_MOTION

    built_in = {"checkup": checkup_gcode(geometry), "circle": PAPER_MOTION, "rest": ""}
    if name in built_in:
        return built_in[name]
    with Path(name).open("rb") as file:
        data = file.read(_LARGEST_GCODE_BYTES + 1)
    if len(data) > _LARGEST_GCODE_BYTES:
        raise RigwatchError(f"{name} is over {_LARGEST_GCODE_BYTES >> 20} MiB; split it")
    if b"\0" in data or not _MOTION_COMMAND.search(data):
        raise RigwatchError(f"{name} is not G-code as text; export it as plain .gcode")
    # Commands are ASCII. Latin-1 maps every byte to a character, so no comment is refused.
    return data.removeprefix(codecs.BOM_UTF8).decode("latin-1")
