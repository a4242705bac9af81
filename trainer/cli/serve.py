"""`rigwatch serve`."""

import logging
import signal
import threading

import click

from trainer.cli.shared import open_workspace, say


@click.command()
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The dashboard's address; 0.0.0.0 lets other devices in. Any address but loopback "
    "requires a token.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="The dashboard's port; 0 is any free one.  [default: 8642, or a free one if it is busy]",
)
def serve(host: str, port: int | None) -> None:
    """Collect from the rigs, deliver models, retrain, and show the dashboard."""
    from trainer.dashboard import Dashboard
    from trainer.rigs.client import RigClient
    from trainer.server.housekeeping import Housekeeper
    from trainer.server.silence_notifier import SilenceNotifier

    workspace = open_workspace()
    logging.getLogger().setLevel(logging.INFO)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    # A broker that is down is waited for: the Pi that it runs on is often switched off.
    with (
        RigClient(workspace, collect=True, deliver=True).start() as rig_client,
        Dashboard(workspace, rig_client, host, port) as dashboard,
        Housekeeper(workspace),
        SilenceNotifier(rig_client),
    ):
        say(f"Collecting from {workspace.settings.broker.address} into {workspace.root}.")
        say("\n".join([*dashboard.notes, f"Dashboard: {dashboard.url}"]))
        stop.wait()
