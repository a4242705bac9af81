"""Stores what rigs send, and acknowledges it only once it is on the disk."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from firmware_protocol.errors import RigwatchError
from firmware_protocol.messages import (
    ONLINE,
    Alert,
    Batch,
    JournalEntry,
    Range,
    State,
    Stored,
    decode,
)
from firmware_protocol.topics import Leaf
from trainer.store.database import StoreError
from trainer.store.workspace import Rig, Workspace

log = logging.getLogger(__name__)

Delivery = tuple[str, Leaf, bytes]
"""A rig's name, the topic's leaf and the payload."""

_MAX_LOGGED = 1000


class Collector:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._logged: set[str] = set()

    def store(self, deliveries: Sequence[Delivery]) -> dict[str, Stored]:
        """Store all in one commit, and return each rig's acknowledgement. A bad message gets none.

        If the store fails, the rigs' states and alerts are held in memory, so that they still show.
        """
        try:
            stored = self._commit(deliveries)
        except StoreError as error:
            self._workspace.write_problem = str(error)
            for name, leaf, payload in deliveries:
                with suppress(RigwatchError):
                    self._hold(self._rig(name), leaf, payload)
            raise
        self._workspace.write_problem = None
        self._workspace.unstored.clear()
        return stored

    def _commit(self, deliveries: Sequence[Delivery]) -> dict[str, Stored]:
        ranges: dict[str, list[Range]] = defaultdict(list)
        entries: dict[str, list[str]] = defaultdict(list)
        with self._workspace.database.transaction():
            for name in list(self._workspace.unstored):
                self._rig(name).journal.write_held()
            for name, leaf, payload in deliveries:
                try:
                    self._store(self._rig(name), leaf, payload, ranges[name], entries[name])
                except StoreError:
                    raise
                except RigwatchError as error:
                    self.log_once(error, name)
        return {
            name: Stored(tuple(ranges[name]), tuple(entries[name]))
            for name in ranges
            if ranges[name] or entries[name]
        }

    def log_once(self, error: Exception, rig: str | None = None) -> None:
        """Rigs resend whatever is not acknowledged, so each error is logged only once."""
        text = f"{rig}: {error}" if rig else str(error)
        if text not in self._logged and len(self._logged) < _MAX_LOGGED:
            self._logged.add(text)
            log.warning("%s", text, exc_info=None if isinstance(error, RigwatchError) else error)

    def _rig(self, name: str) -> Rig:
        # The rig may belong to another workspace, which would lose any samples that we acknowledge.
        if not self._workspace.has_rig(name):
            raise RigwatchError(
                f"not a rig of this workspace, so ignored; enrol it: `rigwatch init --rig {name}`"
            )
        return Rig(self._workspace, name)

    @staticmethod
    def _hold(rig: Rig, leaf: Leaf, payload: bytes) -> None:
        match leaf:
            case Leaf.JOURNAL if isinstance(event := decode(payload, JournalEntry).event, Alert):
                rig.journal.hold(event)
            case Leaf.ALERT:
                rig.journal.hold(decode(payload, Alert))
            case Leaf.STATE:
                rig.journal.hold(decode(payload, State))
            case Leaf.AVAILABILITY:
                rig.journal.hold(payload == ONLINE)

    @staticmethod
    def _store(
        rig: Rig, leaf: Leaf, payload: bytes, ranges: list[Range], entries: list[str]
    ) -> None:
        match leaf:
            case Leaf.SAMPLES:
                batch = decode(payload, Batch)
                rig.samples.add_batch(batch)
                ranges.append(batch.range)
            case Leaf.JOURNAL:
                entry = decode(payload, JournalEntry)
                rig.journal.add(entry.event)
                entries.append(entry.id)
            case Leaf.ALERT:
                rig.journal.add(decode(payload, Alert))
            case Leaf.STATE:
                rig.journal.set_state(decode(payload, State))
            case Leaf.AVAILABILITY:
                rig.journal.set_online(payload == ONLINE)
