import numpy as np
import pytest

from firmware_protocol.messages import Range, Verdict
from tests.support.graphs import tiny_model
from tests.support.workspace import an_alert, batch, new_rig, noise
from trainer.store.ranges import intersect
from trainer.store.samples import SampleStore
from trainer.workflows import suggest
from trainer.workflows.suggest import QUEUE_LENGTH, suggestions


@pytest.fixture
def rig(tmp_path):
    return new_rig(tmp_path)


def test_rare_stretches_are_found_but_never_labelled_still_or_foreign_ones(rig):
    assert suggestions(rig) == []
    counts = noise(90_000)
    counts[30_000:33_000, 3:6] *= 20
    counts[60_000:63_000, :3] *= 20
    counts[9_000:12_000] *= 20
    counts[75_000:81_000] = 0
    rig.samples.add_batch(batch("r", 0, counts))
    rig.samples.add_batch(batch("slow", 0, noise(600, scale=5000), rate_hz=10))
    rig.labels.add("normal", [Range("r", 9_000, 12_000)], "test")
    ranges = [each.range for each in suggestions(rig)]
    assert len(set(ranges)) == QUEUE_LENGTH
    assert {Range("r", 30_000, 33_000), Range("r", 60_000, 63_000)} <= set(ranges)
    unwanted = [Range("r", 9_000, 12_000), Range("r", 75_000, 81_000), Range("slow", 0, 600)]
    assert not intersect(ranges, unwanted)


def test_an_alert_comes_first_until_it_is_labelled(rig):
    rig.samples.add_batch(batch("r", 0, noise(30_000)))
    rig.models.add(tiny_model(), "train", {}, ())
    cited = Range("r", 4000, 5000)
    rig.journal.add(an_alert(kind="unknown", state="unknown", ranges=(cited,)))
    first, *others = suggestions(rig)
    assert (first.range, first.reason, first.guess) == (cited, "alert", None)
    assert others and not intersect([each.range for each in others], [cited])
    rig.labels.add("SB-1", [cited], "test")
    assert "alert" not in [each.reason for each in suggestions(rig)]


def test_unknown_comes_before_uncertain_and_that_before_the_rest(rig, monkeypatch):
    class StubPipeline:
        rest_s = 0

        def __init__(self, _model):
            pass

        def feed(self, recording, *_):
            verdict = "unknown" if recording == "odd" else "JB-1"
            confidence = 0.5 if recording == "close" else 0.99
            fields = {"label": "JB-1", "confidence": confidence, "verdict": verdict}
            return [Verdict(recording=recording, start=0, **fields)]

    monkeypatch.setattr(suggest, "Pipeline", StubPipeline)
    for seed, (name, count) in enumerate((("plain", 9000), ("close", 9000), ("odd", 30_000))):
        rig.samples.add_batch(batch(name, 0, noise(count, seed)))
    found = [(each.reason, each.guess) for each in suggestions(rig)]
    assert found == [("unknown", None)] * 4 + [("uncertain", "JB-1"), ("different", "JB-1")]


def test_what_is_read_does_not_grow_with_the_store(rig, monkeypatch):
    rig.samples.add_batch(batch("r", 0, noise(10)))
    asked = []

    def read(_store, part):
        asked.append(part)
        return noise(part.stop - part.start, part.start).astype(np.float32)

    year = 365 * 8_640_000
    monkeypatch.setattr(SampleStore, "spans", lambda _store: [Range("r", 0, year)])
    monkeypatch.setattr(SampleStore, "read", read)
    assert len(suggestions(rig)) == QUEUE_LENGTH
    assert sum(part.stop - part.start for part in asked) < 500_000
    assert min(asked).start < 3000 and max(asked).stop > year - 3000
