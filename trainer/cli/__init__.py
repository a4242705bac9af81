"""`rigwatch`. Commands only parse, call and print; each is loaded when it is asked for."""

import logging
import os
from importlib import import_module
from pathlib import Path

import click

from firmware_protocol.errors import RigwatchError
from trainer.cli.shared import error_line

_COMMANDS = {
    "demo": "demo",
    "init": "init",
    "serve": "serve",
    "status": "status",
    "alert": "alert",
    "import": "files",
    "export": "files",
    "inspect": "files",
    "label": "label",
    "train": "train",
    "adapt": "adapt",
    "evaluate": "evaluate",
    "diagnose": "diagnose",
    "push": "push",
    "rollback": "push",
    "checkup": "checkup",
    "simulate": "simulate",
    "reproduce": "reproduce",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"{__name__}.{_COMMANDS[cmd_name]}")
        commands = (item for item in vars(module).values() if isinstance(item, click.Command))
        return next(command for command in commands if command.name == cmd_name)


def _default_workspace() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "rigwatch"


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-w",
    "--workspace",
    type=click.Path(path_type=Path),
    envvar="RIGWATCH_WORKSPACE",
    default=_default_workspace,
    help="The workspace's folder.  [default: $RIGWATCH_WORKSPACE or ~/.local/share/rigwatch]",
)
@click.version_option(package_name="rigwatch")
@click.pass_context
def rigwatch(context: click.Context, workspace: Path) -> None:
    """Find the belt or joint that is coming loose on a delta 3-D printer."""
    context.obj = workspace


def main() -> None:
    # Short commands report their own problems. Commands that keep running lower this level.
    logging.basicConfig(format="%(message)s", level=logging.ERROR)
    try:
        rigwatch(prog_name="rigwatch")
    except RigwatchError as error:
        problem = str(error)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        problem = f"{place}{error.strerror or error}; check the path, its permissions and the disk"
    except MemoryError:
        problem = "the computer ran out of memory; close other programs, or give a shorter file"
    except ModuleNotFoundError as error:
        problem = f"this command needs {error.name}; install rigwatch with its `trainer` extra"
    else:
        return
    raise SystemExit(error_line(problem))
