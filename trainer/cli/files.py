"""`rigwatch import`, `export` and `inspect`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from trainer.cli.shared import (
    PATH,
    echo_json,
    error_line,
    json_option,
    open_rig,
    open_workspace,
    rate_option,
    rig_option,
    say,
    sensor_option,
)

if TYPE_CHECKING:
    from trainer.workflows.files import Imported

encoding_option = click.option(
    "--encoding", metavar="NAME", help="A text file's encoding if not UTF-8, such as cp1252 or gbk."
)


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=PATH)
@click.option("--label", metavar="STATE", help="The state that the files show throughout.")
@rate_option
@sensor_option
@encoding_option
@rig_option
@json_option
def import_(
    files: tuple[Path, ...],
    label: str | None,
    rate_hz: float | None,
    sensor: str | None,
    encoding: str | None,
    rig_name: str | None,
    as_json: bool,
) -> None:
    """Add captures, CSV, .mat or .npz files to a rig. A bad file does not stop the others."""
    from firmware_protocol.errors import RigwatchError
    from trainer.store.database import StoreError
    from trainer.workflows.files import import_file

    rig = open_rig(rig_name)
    state = None if label is None else rig.labels.state_name(label)
    failed = False
    for path in files:
        try:
            done = import_file(
                rig, path, label=state, rate_hz=rate_hz, sensor=sensor, encoding=encoding
            )
        except StoreError:
            raise
        except RigwatchError as error:
            say(error_line(error if str(path) in str(error) else f"{path}: {error}"), err=True)
            failed = True
        else:
            (echo_json if as_json else _echo_import)(done)
    if failed:
        raise SystemExit(1)


def _echo_import(done: "Imported") -> None:
    rate = f"{done.rate_hz:g} Hz" if done.rate_hz else "an unknown rate (--rate gives it)"
    count = len(done.recordings)
    place = f"recording {done.recordings[0]}" if count == 1 else f"{count} recordings"
    say(
        f"{done.file}: {done.samples:,} samples at {rate} as {place}"
        + (f", labelled {', '.join(done.labels)}" if done.labels else "")
        + ("" if done.new_samples else "; stored already")
    )
    for note in done.notes:
        say(f"  {note}")


@click.command()
@click.argument("target", type=PATH)
@click.option(
    "--recording",
    "names",
    multiple=True,
    metavar="ID",
    help="Only this recording or imported file. May be repeated.",
)
@click.option("--backup", is_flag=True, help="Copy the whole workspace into the folder TARGET.")
@click.option("--force", is_flag=True, help="Replace TARGET if the file exists.")
@rig_option
@json_option
def export(
    target: Path,
    names: tuple[str, ...],
    backup: bool,
    force: bool,
    rig_name: str | None,
    as_json: bool,
) -> None:
    """Write recordings and labels to a .csv or .npz file, or back up."""
    from firmware_protocol.errors import RigwatchError
    from trainer.store.ranges import length
    from trainer.workflows.files import export_file

    if backup:
        if names or rig_name:
            raise click.UsageError("--backup takes the whole workspace")
        open_workspace().back_up(target)
        report: dict[str, object] = {"backup": click.format_filename(target)}
        text = f"Backed up to {target}. It holds your keys, and opens with -w as it is."
    elif target.exists() and not force:
        raise RigwatchError(f"{target} exists; give another name, or --force to replace it")
    else:
        samples = length(export_file(open_rig(rig_name), target, names))
        report = {"file": click.format_filename(target), "samples": samples}
        text = f"Wrote {samples:,} samples to {target}."
    return echo_json(report) if as_json else say(text)


@click.command()
@click.argument("file", type=PATH)
@rate_option
@sensor_option
@encoding_option
@json_option
def inspect(
    file: Path, rate_hz: float | None, sensor: str | None, encoding: str | None, as_json: bool
) -> None:
    """Show what a file holds, without importing it."""
    from trainer.recordings import summary

    found = summary(file, rate_hz=rate_hz, sensor=sensor, encoding=encoding)
    if as_json:
        return echo_json(found)
    return _echo_summary(found)


def _echo_summary(found: dict[str, object], indent: str = "") -> None:
    for key, value in found.items():
        if isinstance(value, dict):
            if value:
                say(f"{indent}{key}:")
                _echo_summary(value, indent + "  ")
        elif key == "rate_hz" and value is None:
            say(f"{indent}{key}: unknown")
        elif isinstance(value, list | tuple):
            if value:
                say(f"{indent}{key}: {', '.join(map(_short, value))}")
        elif value is not None:
            say(f"{indent}{key}: {_short(value)}")


def _short(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
