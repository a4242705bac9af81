"""`rigwatch push` and `rollback`."""

from typing import TYPE_CHECKING

import click

from trainer.cli.shared import echo_json, json_option, open_rig, rig_option, say

if TYPE_CHECKING:
    from trainer.store.models import Push
    from trainer.store.workspace import Rig


@click.command()
@click.argument("model", required=False)
@click.option("--force", is_flag=True, help="Push it even if it is worse than the running model.")
@rig_option
@json_option
def push(model: str | None, force: bool, rig_name: str | None, as_json: bool) -> None:
    """Send a model to the rig, and wait until it runs there.

    MODEL is a .onnx file or a version; without it, the newest. If the rig is off, the model
    stays queued and `rigwatch serve` delivers it when the rig returns.
    """
    from trainer.workflows.push import find_model, queue_push

    rig = open_rig(rig_name)
    _deliver(rig, queue_push(rig, find_model(rig, model), force=force), as_json)


@click.command()
@rig_option
@json_option
def rollback(rig_name: str | None, as_json: bool) -> None:
    """Return the rig to the model that it ran before.

    Unattended retraining then waits until your next push.
    """
    from trainer.workflows.push import queue_rollback

    rig = open_rig(rig_name)
    _deliver(rig, queue_rollback(rig), as_json)


def _deliver(rig: "Rig", queued: "Push", as_json: bool) -> None:
    from edge.shared.mqtt import BrokerError
    from trainer.rigs.client import RigClient
    from trainer.workflows.push import await_answer, still_waiting

    try:
        with RigClient(rig.workspace, deliver=True) as rig_client:
            answer = await_answer(rig_client, rig, queued)
    except BrokerError as error:
        raise still_waiting(queued, str(error)) from None
    if as_json:
        echo_json(answer)
    else:
        say(f"Rig {rig.name} now runs model {answer.version}.")
