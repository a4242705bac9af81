"""`rigwatch demo`."""

import signal
import tempfile
import threading
import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trainer.cli.shared import say

if TYPE_CHECKING:
    from trainer.demo.story import Story


@click.command()
@click.option("--keep", is_flag=True, help="Then keep the printer running, with the dashboard.")
@click.option("--seed", type=click.IntRange(0, 10**6), default=0, help="Another printer.")
def demo(keep: bool, seed: int) -> None:
    """Run the whole loop on a simulated printer, in a temporary workspace."""
    from trainer.demo.broker import loopback_broker
    from trainer.demo.story import Story
    from trainer.enrolment.enrol import initialise
    from trainer.rigs.client import RigClient
    from trainer.store.workspace import Workspace

    # As for Ctrl-C, so that the daemon and the workspace do not outlive us.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="rigwatch-demo-") as folder,
        loopback_broker() as broker,
    ):
        initialise(Path(folder), "demo", existing=broker)
        workspace = Workspace(Path(folder))
        with RigClient(workspace, collect=True, deliver=True) as rig_client:
            story = Story(workspace.rig(), rig_client, seed, say)
            alert = story.run()
            say(f"\n{alert.state}: {alert.inspect}")
            if keep:
                _keep(story)


def _keep(story: "Story") -> None:
    from firmware_protocol.messages import Clear
    from trainer.dashboard import Dashboard
    from trainer.demo.bench import CHECKUP, running_bench

    rig, rig_client = story.rig, story.rig_client
    with (
        running_bench(rig, rig_client, story.printer, story.day(3), speed=1) as bench,
        Dashboard(rig.workspace, rig_client, printer=bench.printer) as dashboard,
    ):
        rig_client.ask(rig, Clear())
        bench.printer.play(CHECKUP, loop=True)
        say(f"\nThe printer is tight again and repeats the check-up. Open {dashboard.url}")
        say(f"Commands work on it too: rigwatch -w {rig.workspace.root} status")
        say("Ctrl-C ends the demo and deletes its workspace.")
        webbrowser.open(dashboard.url)
        threading.Event().wait()
