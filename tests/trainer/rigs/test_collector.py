import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_protocol.messages import JournalEntry, Range, Stored, encode
from firmware_protocol.topics import Leaf
from tests.support.workspace import a_state, an_alert, batch, new_rig, noise
from trainer.rigs.collector import Collector
from trainer.store.database import StoreError


def samples(start, seed=0, rig="delta"):
    return rig, Leaf.SAMPLES, encode(batch("r", start, noise(300, seed)))


def test_only_what_is_stored_is_acknowledged(tmp_path, caplog):
    rig = new_rig(tmp_path)
    entry = ("delta", Leaf.JOURNAL, encode(JournalEntry("e1", an_alert())))
    clash, stranger = samples(0, seed=1), samples(0, rig="stranger")
    answers = Collector(rig.workspace).store([samples(0), clash, stranger, entry, samples(0)])
    assert answers == {"delta": Stored((Range("r", 0, 300),) * 2, ("e1",))}
    assert rig.samples.spans() == [Range("r", 0, 300)]
    assert rig.journal.alerts() == [an_alert()]
    assert "rigwatch init --rig stranger" in caplog.text


def test_a_full_disk_acknowledges_nothing_and_recovers(tmp_path):
    rig = new_rig(tmp_path)
    collector, database = Collector(rig.workspace), rig.workspace.database
    deliveries = [samples(start) for start in range(0, 6000, 300)]
    database.execute(f"PRAGMA max_page_count={database.one('PRAGMA page_count') + 5}")
    with pytest.raises(StoreError, match="free space"):
        collector.store(deliveries)
    assert rig.samples.spans() == []
    database.execute("PRAGMA max_page_count=1000000")
    assert len(collector.store(deliveries)["delta"].ranges) == 20


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    return new_rig(tmp_path_factory.mktemp("w"))


VALID = [samples(0)[2], encode(a_state()), encode(JournalEntry("e", an_alert()))]


@given(
    st.sampled_from(list(Leaf)), st.sampled_from(VALID), st.integers(0, 200), st.binary(max_size=4)
)
def test_a_damaged_message_never_costs_its_neighbour(shared_rig, leaf, payload, at, junk):
    damaged = payload[:at] + junk + payload[at + 1 :]
    good = ("delta", Leaf.SAMPLES, encode(batch("good", 0, noise(5))))
    answers = Collector(shared_rig.workspace).store([("delta", leaf, damaged), good])
    assert Range("good", 0, 5) in answers["delta"].ranges
    shared_rig.journal.last_contact()
    shared_rig.journal.alerts()
