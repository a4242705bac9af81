import multiprocessing
import time
from unittest import mock

import pytest
from msgspec.structs import replace

from edge.pipeline import Model
from edge.pipeline.model import FACTORY_FILE
from firmware_protocol.messages import Checkup
from tests.support.graphs import tiny_model
from tests.support.printer import accepted, alerted, collect_checkup
from tests.support.waiting import wait_for
from tests.support.workspace import Cli, a_state, new_rig
from trainer.datasets.sampler import Sampler
from trainer.server.housekeeping import Housekeeper
from trainer.store.workspace import Workspace
from trainer.workflows.push import WorseModelError, queue_push, queue_rollback
from trainer.workflows.retrain import is_due, retrain
from trainer.workflows.train import train

TOMORROW = time.time() + 90_000


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Its model has two healthy check-ups and no fault label. More have been collected since."""
    rig = new_rig(tmp_path_factory.mktemp("rig"))
    for day in (0, 1):
        collect_checkup(rig, "normal", day)
    queue_push(rig, rig.models.file(train(rig).version))
    accepted(rig)
    for day in (2, 3, 4, 5, 6):
        collect_checkup(rig, "normal", day, label=False)
    return rig


@pytest.fixture
def rig(original, tmp_path):
    original.workspace.back_up(tmp_path / "w")
    return Workspace(tmp_path / "w").rig()


def test_unlabelled_windows_alone_bring_a_new_model_and_a_rollback_stands(rig):
    first = rig.models.newest().version
    assert not is_due(rig, time.time()) and is_due(rig, TOMORROW)
    rig.workspace.save(replace(rig.workspace.settings, retrain_hours=1e-5))
    with Housekeeper(rig.workspace):
        (decision,) = wait_for(rig.models.decisions, "a retraining", timeout=240)
    assert decision.promoted and "simulated faults" in decision.reason, decision.reason
    assert accepted(rig) == decision.candidate
    assert not is_due(rig, TOMORROW), "nothing is new"

    queue_rollback(rig)
    assert accepted(rig) == first
    collect_checkup(rig, "normal", 50)
    assert not is_due(rig, TOMORROW)
    assert "rolled back" in retrain(rig).reason
    assert rig.models.pushes()[0].version == first

    queue_push(rig, rig.models.file(first))
    accepted(rig)
    collect_checkup(rig, "normal", 51)
    assert is_due(rig, TOMORROW)


def test_a_retraining_that_dies_is_recorded_and_closing_ends_one(rig):
    rig.workspace.save(replace(rig.workspace.settings, retrain_hours=1e-5))
    before = set(multiprocessing.active_children())

    def new_child():
        (child,) = wait_for(lambda: set(multiprocessing.active_children()) - before)
        return child

    with Housekeeper(rig.workspace):
        new_child().kill()
        (decision,) = wait_for(rig.models.decisions)
        assert not decision.promoted and "ended with status -9" in decision.reason
        collect_checkup(rig, "normal", 50)
        second = new_child()
    assert second.exitcode is not None and rig.models.decisions() == [decision]


def test_a_push_during_training_is_not_overruled(rig):
    def push_meanwhile(share, _text):
        if share == 1:
            queue_push(rig, tiny_model(), force=True)

    first = rig.models.newest().version
    decision = retrain(rig, progress=push_meanwhile)
    assert (decision.promoted, decision.reason) == (False, "the owner changed the model meanwhile")
    assert rig.models.pushes()[0].origin == "owner"
    assert rig.models.newest().version not in (first, decision.candidate)
    accepted(rig)
    assert "from a file" in retrain(rig).reason


def test_a_slack_belt_labelled_normal_blinds_no_model_even_once_confirmed(rig):
    cli = Cli(rig.workspace.root)
    collect_checkup(rig, "SB-1", 10, label="normal")
    decision = retrain(rig)
    assert "labelled normal, but the belt of tower A" in decision.reason
    assert alerted(rig.models.file(decision.candidate), "SB-1") == ["SB-1"]
    running = accepted(rig)

    odd = rig.models.get(decision.candidate).report["odd_labels"][0]["id"]
    assert "no odd label" in cli.error("label", "--confirm", "nothing")
    assert cli.json("label", "--confirm", odd)["state"] == "normal"
    decision = retrain(rig)
    assert not decision.promoted and "would pass for healthy" in decision.reason
    assert "would pass for healthy" in cli.error("push", decision.candidate)
    assert rig.models.pushes()[0].version == running

    cli("label", "SB-1", "--confirm", odd)
    assert retrain(rig).promoted


def test_retraining_keeps_the_very_same_baseline_so_a_pi_keeps_its_own(tmp_path):
    rig = new_rig(tmp_path)
    for day in (0, 1):
        collect_checkup(rig, "normal", day + 5, label=False)
        collect_checkup(rig, "normal", day)
    first = rig.models.file(train(rig).version)
    queue_push(rig, first)
    accepted(rig)
    with mock.patch.object(Sampler, "unlabelled", return_value=[]):
        second = rig.models.file(train(rig).version)
    assert Model(second).card.detector.baseline == Model(first).card.detector.baseline


def test_no_path_forgets_a_state_or_a_baseline_silently(rig):
    collect_checkup(rig, "hotend", 10, label="wobble", severity=3)
    queue_push(rig, rig.models.file(train(rig).version))
    accepted(rig)
    rig.labels.undo()
    decision = retrain(rig)
    assert not decision.promoted and "does not know wobble" in decision.reason
    for file, loss in (
        (rig.models.file(decision.candidate), "does not know wobble"),
        (FACTORY_FILE.read_bytes(), "no baseline"),
        (tiny_model(), "cannot judge a print"),
    ):
        with pytest.raises(WorseModelError, match=loss):
            queue_push(rig, file)
    assert len(rig.models.pushes()) == 2
    assert queue_push(rig, tiny_model(), force=True).status == "waiting"


def test_the_first_push_does_not_replace_the_pis_own_baseline_with_a_loose_one(tmp_path):
    rig = new_rig(tmp_path)
    rig.journal.set_state(a_state(baseline_checkups=2))
    part = collect_checkup(rig, "SB-1", 0, label="normal")
    rig.journal.add(Checkup(id="c", range=part, verdict="SB-1", health=30, loose=("SB-1",), at=1))
    for file in (rig.models.file(train(rig).version), tiny_model()):
        with pytest.raises(WorseModelError):
            queue_push(rig, file)
