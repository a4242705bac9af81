"""Options and ways of printing that the commands have in common."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from edge.shared.cli_options import Duration as Duration

if TYPE_CHECKING:
    from trainer.store.workspace import Rig, Workspace


def _finite(_ctx: click.Context, _param: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise click.BadParameter("it must be a number")
    return value


PATH = click.Path(path_type=Path)

rig_option = click.option("--rig", "rig_name", help="Which rig, when there are several.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
seed_option = click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    help="The random seed. The same seed gives the same model.",
)
rate_option = click.option(
    "--rate",
    "rate_hz",
    type=click.FloatRange(0, 1e6, min_open=True),
    callback=_finite,
    metavar="HZ",
    help="The sample rate, for a file that does not give it.",
)
sensor_option = click.option("--sensor", metavar="NAME", help="Which sensor, in a file of several.")


def workspace_path() -> Path:
    path: Path = click.get_current_context().find_root().obj
    return path


def open_workspace() -> "Workspace":
    from trainer.store.workspace import Workspace

    return Workspace(workspace_path())


def open_rig(name: str | None) -> "Rig":
    return open_workspace().rig(name)


def echo_json(value: object) -> None:
    click.echo(msgspec.json.encode(value))


def say(text: str, *, err: bool = False) -> None:
    """Text from a rig or a file may hold control characters, which must not reach the terminal."""
    click.echo("".join(c if c.isprintable() or c == "\n" else "?" for c in text), err=err)


def error_line(problem: object) -> str:
    """Format an error as one line, whatever characters a file name or a rig's message holds."""
    return "Error: " + "".join(c if c.isprintable() else "?" for c in str(problem))


def echo_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(heading), *(["-" if cell is None else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    say("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def when(unix_time: float) -> str:
    return f"{datetime.fromtimestamp(unix_time):%Y-%m-%d %H:%M}"


def percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Show a bar on standard error, at a terminal only. Yields a `(fraction, text)` callback."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        task = progress.add_task("Starting", total=1)
        yield lambda share, text: progress.update(task, completed=share, description=text)
