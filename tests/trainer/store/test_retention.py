import numpy as np
import pytest

from firmware_protocol.channels import CHANNELS
from firmware_protocol.messages import Range
from tests.support.workspace import an_alert, batch, new_rig, noise
from trainer.store import retention
from trainer.store.ranges import intersect, subtract
from trainer.store.retention import enforce_limit
from trainer.store.samples import StoredRecording
from trainer.store.workspace import Workspace


@pytest.fixture(autouse=True)
def few_recent_samples(monkeypatch):
    monkeypatch.setattr(retention, "RECENT_SAMPLES", 3000)


def filled(tmp_path):
    rig = new_rig(tmp_path)
    for name in ("old", "new"):
        rig.samples.add_batch(batch(name, 0, noise(200_000)))
    return rig


def test_the_oldest_samples_go_first_and_only_as_many_as_needed(tmp_path):
    rig = filled(tmp_path)
    limit = 0.75 * rig.workspace.database.used_bytes()
    assert enforce_limit(rig.workspace, limit) > 0
    assert rig.workspace.database.used_bytes() <= limit
    old, new = rig.samples.spans()
    assert 100_000 <= old.start < old.stop == 200_000
    assert new == Range("new", 0, 200_000)
    assert enforce_limit(rig.workspace, limit) == 0


def test_labelled_cited_recent_and_imported_samples_outlast_any_limit(tmp_path):
    rig = filled(tmp_path)
    kept = [Range("old", 1000, 70_000), Range("new", 5, 50), Range("file", 0, 900)]
    kept.insert(2, Range("new", 197_000, 200_000))
    rig.labels.add("JB-1", kept[:1], "test")
    rig.journal.add(an_alert(ranges=(kept[1],)))
    imported = StoredRecording("file", CHANNELS, ("",) * 12, 100, 0, "a.csv")
    rig.samples.add_import(imported, np.ones((900, 12), np.float32))
    while enforce_limit(rig.workspace, 1, max_steps=2):
        pass
    spans = rig.samples.spans()
    assert intersect(kept, spans) == kept
    assert all(part.stop - part.start < 512 for part in subtract(spans, kept))


def test_with_nothing_left_to_delete_the_write_lock_is_not_taken(tmp_path, monkeypatch):
    rig = filled(tmp_path)
    rig.labels.add("normal", [Range("old", 1000, 2000)], "test")
    enforce_limit(rig.workspace, 1)
    monkeypatch.delattr(type(rig.workspace.database), "transaction")
    assert enforce_limit(rig.workspace, 1) == 0


def test_a_reader_does_not_see_samples_vanish(tmp_path):
    rig = filled(tmp_path)
    with rig.workspace.database.snapshot():
        oldest = rig.samples.spans()[0]
        assert enforce_limit(Workspace(tmp_path), 1) > 0
        assert len(rig.samples.read(oldest)) == 200_000
    assert oldest not in rig.samples.spans()
