"""`rigwatch alert`."""

from typing import TYPE_CHECKING

import click

from firmware_protocol.limits import MAX_MUTE_S
from trainer.cli.shared import (
    Duration,
    echo_json,
    json_option,
    open_rig,
    open_workspace,
    rig_option,
    say,
)

if TYPE_CHECKING:
    from firmware_protocol.messages import Action, Alert
    from trainer.store.workspace import Rig

_OFFLINE_AFTER_S = 2.0
"""Long enough for the broker to replay the state of a rig that is online."""


@click.group(invoke_without_command=True)
@rig_option
@json_option
@click.pass_context
def alert(context: click.Context, rig_name: str | None, as_json: bool) -> None:
    """List, watch, acknowledge, clear and mute alerts. The default is to list them."""
    context.default_map = {
        name: {"rig_name": rig_name, "as_json": as_json} for name in alert.commands
    }
    if context.invoked_subcommand is None:
        context.invoke(list_, rig_name=rig_name, as_json=as_json)


@alert.command("list")
@click.option("--limit", type=click.IntRange(1, 10**9), default=20, help="How many for each rig.")
@rig_option
@json_option
def list_(limit: int, rig_name: str | None, as_json: bool) -> None:
    """List the latest alerts, newest first."""
    from trainer.workflows.status import refresh, warnings

    workspace = open_workspace()
    rigs = [workspace.rig(rig_name)] if rig_name else workspace.rigs()
    for note in refresh(workspace, rigs) + warnings(workspace):
        say(f"Warning: {note}", err=True)
    found = [(rig.name, each) for rig in rigs for each in rig.journal.alerts(limit)]
    if as_json:
        return echo_json([_with_rig(name, each) for name, each in found])
    return say("\n".join(_in_full(name, each) for name, each in found) or "No alerts.")


@alert.command()
@rig_option
@json_option
def watch(rig_name: str | None, as_json: bool) -> None:
    """Print the raised alerts, then each change, until Ctrl-C.

    A rig that goes offline is shown as an alert too.
    """
    import logging
    import queue
    import time
    from contextlib import suppress

    from trainer.rigs.client import RigClient
    from trainer.server.silence import Silences

    workspace = open_workspace()
    rigs = [workspace.rig(rig_name)] if rig_name else workspace.rigs()
    shown: dict[tuple[str, str], int] = {}
    # Alerts are printed from this thread, so that a closed pipe ends the command.
    received: queue.SimpleQueue[tuple[str, Alert]] = queue.SimpleQueue()

    def show(name: str, each: "Alert") -> None:
        if as_json:
            echo_json(_with_rig(name, each))
        else:
            say(_in_full(name, each))

    logging.getLogger().setLevel(logging.INFO)
    with RigClient(workspace, on_alert=lambda name, each: received.put((name, each))) as rig_client:
        silences = Silences(rig_client, _OFFLINE_AFTER_S)
        say(f"Watching {', '.join(rig.name for rig in rigs)}.", err=True)
        while True:
            for rig in rigs:
                for each in silences.changes(rig, time.monotonic()):
                    show(rig.name, each)
            with suppress(queue.Empty):
                name, each = received.get(timeout=0.5)
                if rig_name in (None, name) and shown.get((name, each.id), -1) < each.revision:
                    shown[name, each.id] = each.revision
                    show(name, each)


@alert.command()
@click.argument("alert_id", metavar="[ID]", required=False)
@rig_option
def ack(alert_id: str | None, rig_name: str | None) -> None:
    """Acknowledge an alert, or all. It stays raised while the fault lasts."""
    from firmware_protocol.messages import Acknowledge

    rig = open_rig(rig_name)
    _ask(rig, Acknowledge(_whole_id(rig, alert_id)), "Acknowledged.")


@alert.command()
@click.argument("alert_id", metavar="[ID]", required=False)
@rig_option
def clear(alert_id: str | None, rig_name: str | None) -> None:
    """Clear an alert, or all. It returns if the fault is still there."""
    from firmware_protocol.messages import Clear

    rig = open_rig(rig_name)
    _ask(rig, Clear(_whole_id(rig, alert_id)), "Cleared.")


@alert.command()
@click.argument("duration", type=Duration(MAX_MUTE_S), default="1h")
@rig_option
def mute(duration: float, rig_name: str | None) -> None:
    """Mark alerts as muted for a while, such as 30m; 0 ends a mute."""
    from firmware_protocol.messages import Mute

    done = f"Muted for {duration / 60:g} minutes." if duration else "No longer muted."
    _ask(open_rig(rig_name), Mute(duration), done)


@alert.command()
@rig_option
def test(rig_name: str | None) -> None:
    """Have the rig raise a test alert, which clears by itself."""
    from firmware_protocol.messages import SendTestAlert

    _ask(open_rig(rig_name), SendTestAlert(), "The rig raised a test alert.")


def _ask(rig: "Rig", action: "Action", done: str) -> None:
    from trainer.rigs.client import RigClient

    with RigClient(rig.workspace) as rig_client:
        rig_client.ask(rig, action)
    say(done)


def _whole_id(rig: "Rig", id_start: str | None) -> str | None:
    from trainer.workflows.status import refresh

    if id_start is None:
        return None
    refresh(rig.workspace, [rig])
    return rig.journal.alert(id_start).id


def _with_rig(name: str, each: "Alert") -> dict[str, object]:
    from msgspec.structs import asdict

    return {"rig": name, **asdict(each)}


def _in_full(name: str, each: "Alert") -> str:
    from edge.shared.report import alert_line

    model = f" (model {each.model})" if each.model else ""
    return f"{name}: {alert_line(each)}\n  {each.evidence}{model}"
