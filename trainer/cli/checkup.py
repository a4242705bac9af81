"""`rigwatch checkup`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge.shared.files import write_output
from firmware_protocol.parts import TOWERS
from trainer.cli.shared import (
    PATH,
    echo_json,
    echo_table,
    json_option,
    open_rig,
    rig_option,
    say,
    when,
)

if TYPE_CHECKING:
    from firmware_protocol.checkup import Limits
    from trainer.workflows.status import TrendPoint

BED_QUESTION = "The printer will home and move. Is the bed clear?"


@click.command()
@click.option("--radius", type=float, metavar="MM", help="The printable radius.")
@click.option("--height", type=float, metavar="MM", help="The printable height.")
@click.option(
    "--speed",
    type=float,
    default=100,
    metavar="MM/S",
    show_default=True,
    help="A speed that is safe for the printer.",
)
@click.option(
    "--printer-cfg", type=PATH, metavar="FILE", help="Read the limits to restore from printer.cfg."
)
@click.option("--accel", type=float, metavar="MM/S2", help="The acceleration to restore.")
@click.option(
    "--shaper", type=float, nargs=2, metavar="X_HZ Y_HZ", help="The input shaper to restore."
)
@click.option("--cruise-ratio", type=float, help="The minimum cruise ratio to restore.")
@click.option("--out", type=PATH, metavar="FILE.gcode", help="Write here, not to standard output.")
@click.option("--trend", is_flag=True, help="Show the results of past check-ups instead.")
@click.option("--start", is_flag=True, help="Have Moonraker run the check-up now instead.")
@click.option("--healthy", is_flag=True, help="Declare the rig's latest check-up healthy instead.")
@click.option("--insist", is_flag=True, help="With --healthy: accept a part that looks loose.")
@rig_option
@json_option
def checkup(
    radius: float | None,
    height: float | None,
    speed: float,
    printer_cfg: Path | None,
    accel: float | None,
    shaper: tuple[float, float] | None,
    cruise_ratio: float | None,
    out: Path | None,
    trend: bool,
    start: bool,
    healthy: bool,
    insist: bool,
    rig_name: str | None,
    as_json: bool,
) -> None:
    """Write the check-up's G-code, start it, declare it healthy, or show its trend.

    The check-up is 80 s of motion with no heat and no extrusion, which the daemon recognises
    by itself. Keep to the same G-code, so that its scores can be compared.
    """
    from firmware_protocol.checkup import Geometry, checkup_gcode

    if trend + start + healthy + (radius is not None or height is not None) > 1:
        raise click.UsageError("give --radius and --height, or --trend, or --start, or --healthy")
    if insist and not healthy:
        raise click.UsageError("--insist goes with --healthy")
    if trend:
        return _trend(rig_name, as_json)
    if start:
        return _start(rig_name)
    if healthy:
        return _declare_healthy(rig_name, insist)
    if radius is None or height is None:
        raise click.UsageError("give the printer's --radius and --height in millimetres")
    limits = _limits(printer_cfg, accel, shaper, cruise_ratio)
    gcode = checkup_gcode(Geometry(radius, height, speed), limits)
    if out is None:
        click.echo(gcode, nl=False)
    else:
        write_output(out, gcode.encode())
        say(f"Wrote {out}. Print it as it is, with the bed clear.")
    return say(_what_it_leaves(limits, knows_accel=bool(printer_cfg or accel)), err=out is None)


def _limits(
    printer_cfg: Path | None,
    accel: float | None,
    shaper: tuple[float, float] | None,
    cruise_ratio: float | None,
) -> "Limits":
    from dataclasses import replace

    from edge.shared.klipper_files import limits_in
    from firmware_protocol.checkup import GENTLE_MM_S2, Limits

    limits = limits_in(printer_cfg) if printer_cfg else Limits(GENTLE_MM_S2)
    return replace(
        limits,
        max_accel=limits.max_accel if accel is None else accel,
        shaper_hz=shaper or limits.shaper_hz,
        cruise_ratio=limits.cruise_ratio if cruise_ratio is None else cruise_ratio,
    )


def _what_it_leaves(limits: "Limits", knows_accel: bool) -> str:
    x_hz, y_hz = limits.shaper_hz or (0, 0)
    shaping = f"at {x_hz:g} and {y_hz:g} Hz" if x_hz or y_hz else "OFF"
    text = (
        f"It leaves the acceleration at {limits.max_accel:g} mm/s² and, on Klipper, the minimum "
        f"cruise ratio at {limits.cruise_ratio:g} and input shaping {shaping}."
    )
    if knows_accel and limits.shaper_hz:
        return f"{text} Write it again when you change those."
    return (
        f"{text} To restore your own settings, give --printer-cfg, or --accel and --shaper; or "
        "install rigwatch's Klipper macros, which this G-code calls."
    )


def _declare_healthy(rig_name: str | None, insist: bool) -> None:
    from trainer.rigs.client import RigClient
    from trainer.workflows.label import declare_healthy

    rig = open_rig(rig_name)
    with RigClient(rig.workspace) as rig_client:
        declare_healthy(rig_client, rig, insist)
    say("The latest check-up is now part of the rig's baseline, and is labelled `normal`.")


def _start(rig_name: str | None) -> None:
    from trainer.rigs.client import RigClient
    from trainer.workflows.label import start_checkup

    rig = open_rig(rig_name)
    with RigClient(rig.workspace) as rig_client:
        rig_client.require_state(rig)
        start_checkup(rig_client, rig, click.confirm(BED_QUESTION, abort=True))
    say("The check-up has started.")


def _trend(rig_name: str | None, as_json: bool) -> None:
    from trainer.workflows.status import trend

    points = trend(open_rig(rig_name))
    if as_json:
        return echo_json(points)
    if not points:
        return say("No check-up has been collected yet.")
    heading = ("when", "verdict", "health", *(f"{tower}, Hz" for tower in TOWERS))
    return echo_table((*heading, "play of rods 1 to 6, µm", ""), map(_row, points))


def _row(point: "TrendPoint") -> tuple[object, ...]:
    if point.repair is not None:
        return (when(point.at), "repair", None, *[None] * len(TOWERS), None, point.repair)
    hertz = {
        each.tower: f"{each.resonance_hz:.1f}"
        + ("" if each.change_percent is None else f" ({each.change_percent:+.1f}%)")
        for each in point.towers
    }
    return (
        when(point.at),
        ", ".join(point.loose) if point.loose and point.health is not None else point.verdict,
        None if point.health is None else round(point.health),
        *map(hertz.get, TOWERS),
        " ".join(f"{rod.play_um:.0f}" for rod in point.rods) or None,
        point.detail if point.verdict == "unscored" else "#" * round((point.health or 0) / 4),
    )
