"""Writes one small example of each stored format: `python -m tests.formats.write_examples FOLDER`.

Run it into a new folder when a format's version rises. Existing folders are never written again:
they are what later releases must go on opening. The signing key in them guards nothing.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import onnx
from msgspec.structs import replace

from edge.pipeline import Model, Pipeline
from edge.pipeline.model import FACTORY_FILE
from firmware_protocol.channels import CHANNELS
from firmware_protocol.messages import Mute, Print, Range
from firmware_protocol.model_file import CARD_KEY
from firmware_protocol.packets import encode_samples
from tests.formats.contents import workspace_contents
from tests.support.alerts import a_checkup
from tests.support.baseline import ORDINARY, checkup_samples, give_baseline, own_baseline
from tests.support.broker import Mosquitto
from tests.support.graphs import tiny_model
from tests.support.printer import checkup_counts
from tests.support.rig import EdgeProcess, Wire
from tests.support.waiting import wait_for
from tests.support.workspace import an_alert, batch, new_rig
from trainer.rigs.client import RigClient
from trainer.store.models import Decision
from trainer.store.workspace import Workspace
from trainer.workflows.files import export_file, import_file
from trainer.workflows.push import await_answer, queue_push

SPOOLED = 900


def write_detector(target):
    """The factory's network with a baseline in its card, and the alert state that it leads to."""
    card = Model.factory().card
    detector = replace(card.detector, baseline=own_baseline(ORDINARY).checkups[:1])
    graph = onnx.load(FACTORY_FILE)
    onnx.helper.set_model_props(graph, {CARD_KEY: replace(card, detector=detector).to_json()})
    onnx.save(graph, target / "detector.onnx")
    pipeline = Pipeline(Model(graph.SerializeToString()))
    pipeline.feed("loose", 0, checkup_samples(ORDINARY, 1, {"SB-2": 1}), CHANNELS, 100, 1e6)
    (target / "alerts.json").write_bytes(pipeline.snapshot())


def fill(rig, scratch, model, report):
    counts = checkup_counts("normal", 0)[1000:1400]
    first = Range("first", 0, 100)
    rig.samples.add_batch(batch("first", 0, counts[:100]))
    rig.samples.add_batch(batch("first", 200, counts[200:300]))
    (scratch / "belt.bin").write_bytes(encode_samples(counts[300:]))
    import_file(rig, scratch / "belt.bin", label="SB-1", rate_hz=100)
    rig.labels.add("normal", [first], "range")
    rig.labels.add("JB-2", [first], "range")
    rig.labels.undo()
    rig.journal.add(an_alert(status="cleared", ranges=(first,)))
    rig.journal.add(a_checkup(range=first, at=2))
    rig.journal.add(Print(id="p1", file="vase.gcode", outcome="complete", began_at=2))
    rig.journal.add_repair("new belt", first)
    version = rig.models.add(model, "train", report, [first]).version
    rig.models.add_decision(Decision(3, None, version, False, "nothing was new", 400, 4))


def run_pi(rig, scratch, model):
    """Leaves a model, a baseline, a mute, an alert and samples that no collector has taken."""
    with (
        Wire(scratch / "port") as wire,
        RigClient(rig.workspace, deliver=True) as rig_client,
        EdgeProcess(scratch / "pi", wire.path, rig.config_path) as daemon,
    ):
        wait_for(lambda: rig_client.state(rig.name))
        await_answer(rig_client, rig, queue_push(rig, model))
        rig_client.ask(rig, Mute(3600))
        wire.play(encode_samples(checkup_counts("normal", 1)[:SPOOLED]))
        wait_for(
            lambda: rig_client.state(rig.name).alerts and rig_client.state(rig.name).spooled_samples
        )
    return daemon.state


def main(target):
    target.mkdir()
    with tempfile.TemporaryDirectory() as made, Mosquitto(Path(made) / "broker") as broker:
        scratch = Path(made)
        model, report = tiny_model(), {"states": ["normal", "JB-1"]}
        write_detector(target)
        give_baseline(scratch / "pi/edge.state", ORDINARY)
        rig = new_rig(scratch / "workspace", broker.settings)
        fill(rig, scratch, model, report)
        shutil.copytree(run_pi(rig, scratch, model), target / "pi")
        rig.workspace.back_up(target / "workspace")
        for name in ("export.csv", "export.npz"):
            export_file(rig, target / name)
        (target / "model.onnx").write_bytes(model)
        contents = workspace_contents(Workspace(scratch / "workspace").rig())
    (target / "contents.json").write_text(json.dumps(contents, indent=1) + "\n")
    with closing(sqlite3.connect(target / "workspace/store.sqlite")) as store:
        store.execute("VACUUM")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
