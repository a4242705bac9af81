import threading

from edge.daemon.recorder import TimedBatch
from edge.storage import outbox as outboxes
from edge.storage.journal import Journal
from edge.storage.outbox import Outbox
from firmware_protocol.messages import JournalEntry
from tests.support.workspace import an_alert, batch, noise


def test_an_alert_is_on_the_disk_when_record_returns(tmp_path, monkeypatch):
    monkeypatch.setattr(outboxes, "_WAIT_FOR_DISK_S", 60)
    outbox = Outbox(tmp_path, 10**6, lambda *_: False)
    outbox.start()
    outbox.record([JournalEntry("a1-0", an_alert())], b"notes")
    journal = Journal(tmp_path / "journal.db")
    outbox.stop()
    assert (list(journal.entries), journal.notes) == (["a1-0"], b"notes")


def test_a_disk_that_hangs_blocks_no_caller_and_what_it_costs_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(outboxes, "_WAIT_FOR_DISK_S", 0.01)
    recovered, write = threading.Event(), Journal.write
    monkeypatch.setattr(Journal, "write", lambda journal: recovered.wait() and write(journal))
    outbox = Outbox(tmp_path, 10**7, lambda *_: False)
    outbox.start()
    outbox.record([JournalEntry("a1-0", an_alert())], b"notes")
    for start in range(1500):
        outbox.add(TimedBatch(batch("r", start, noise(1)), 0.0))
    recovered.set()
    outbox.stop()
    assert outbox.lost_samples >= 500
    assert outbox.lost_samples + outbox.spooled_samples == 1500
    assert list(Journal(tmp_path / "journal.db").entries) == ["a1-0"]
