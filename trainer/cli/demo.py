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
    from trainer.demo.scenario import Scenario


@click.command()
@click.option("--keep", is_flag=True, help="Then keep the printer running, with the dashboard.")
@click.option(
    "--seed", type=click.IntRange(0, 10**6), default=0, help="Choose another simulated printer."
)
def demo(keep: bool, seed: int) -> None:
    """Run the whole loop on a simulated printer, in a temporary workspace."""
    from trainer.demo.broker import loopback_broker
    from trainer.demo.scenario import Scenario
    from trainer.enrolment.enrol import initialise
    from trainer.rigs.client import RigClient
    from trainer.store.workspace import Workspace

    # SIGTERM is treated like Ctrl-C, so that the daemon and the workspace are cleaned up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="rigwatch-demo-") as folder,
        loopback_broker() as broker,
    ):
        initialise(Path(folder), "demo", existing=broker)
        workspace = Workspace(Path(folder))
        with RigClient(workspace, collect=True, deliver=True) as rig_client:
            scenario = Scenario(workspace.rig(), rig_client, seed, say)
            alert = scenario.run()
            say(f"\n{alert.state}: {alert.inspect}")
            if keep:
                _keep(scenario)


def _keep(scenario: "Scenario") -> None:
    from firmware_protocol.messages import Clear
    from trainer.dashboard import Dashboard
    from trainer.demo.simulated_rig import CHECKUP, running_simulated_rig

    rig, rig_client = scenario.rig, scenario.rig_client
    with (
        running_simulated_rig(
            rig, rig_client, scenario.printer, scenario.day(3), speed=1
        ) as simulated,
        Dashboard(rig.workspace, rig_client, printer=simulated.printer) as dashboard,
    ):
        rig_client.ask(rig, Clear())
        simulated.printer.play(CHECKUP, loop=True)
        say(f"\nThe printer is tight again and repeats the check-up. Open {dashboard.url}")
        say(f"Commands work on it too: rigwatch -w {rig.workspace.root} status")
        say("Ctrl-C ends the demo and deletes its workspace.")
        webbrowser.open(dashboard.url)
        threading.Event().wait()
