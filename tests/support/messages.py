"""One example of each message, and what must hold for any bytes that claim to be one."""

from contextlib import suppress

from edge.daemon.commands import Commands, Effects
from edge.daemon.watcher import Watcher
from edge.models.model_folder import outcome_of
from edge.shared.config import Config
from firmware_protocol import messages as m
from firmware_protocol.errors import RigwatchError
from firmware_protocol.signing import Assembly, manifest_for, public_key_of, sign, split, verify
from tests.support.workspace import a_state, an_alert, batch, noise

KEY = "A" * 43 + "="
_SPAN = m.Range("r", 0, 45)
_SIGNED = sign(manifest_for(b"model", "delta", 1), KEY)
_ALERT = an_alert(ranges=(_SPAN,))
_ACTIONS = (
    *(m.Acknowledge("a1"), m.Clear(), m.Mute(60), m.SendTestAlert()),
    *(m.Mark(1, 2), m.StartCheckup(True, "run", 0), m.DeclareHealthy()),
)
EXAMPLES = (
    batch("r", 0, noise(2)),
    m.Verdict(recording="r", start=0, label="normal", confidence=0.5, verdict="idle"),
    _ALERT,
    m.JournalEntry("a1-0", _ALERT),
    m.JournalEntry("c", m.Checkup(id="c", range=_SPAN, verdict="normal", health=99.5, at=1)),
    m.Stored((_SPAN,), ("a1-0",)),
    a_state(alerts=(_ALERT,), outcome=outcome_of(1, "f" * 64), health=1.0, rate_hz=100.0),
    m.Reply(id="c", ranges=(_SPAN,)),
    _SIGNED,
    split(b"model")[0],
    *(m.Command(action, "c") for action in _ACTIONS),
)


def read_and_use(payload, kind):
    """Check that a payload is refused in one short line, or survives a round trip and is usable."""
    try:
        message = m.decode(payload, kind)
    except RigwatchError as refusal:
        assert str(refusal).isprintable() and len(str(refusal)) < 300
        return
    _round_trip(message)
    match message:
        case m.Batch():
            assert len(message.counts) == message.range.stop - message.range.start
            _round_trip(m.Stored((message.range,)))
        case m.SignedManifest(manifest):
            try:
                assert verify(message, public_key_of(KEY)) == _SIGNED.manifest
            except RigwatchError as refusal:
                _round_trip(outcome_of(manifest.sequence, manifest.sha256, refusal))
        case m.Chunk():
            assembly = Assembly(_SIGNED.manifest)
            assembly.add(message)
            with suppress(RigwatchError):
                assert assembly.file() == b"model"
        case m.Command():
            effects = Effects(
                _round_trip, lambda alerts: [*map(_round_trip, alerts)], len, _moves, id
            )
            commands = Commands(Watcher(Config(), None, None, 0.0), effects, "run", 0.0)
            commands.take(message, 1.0, 1.7e9)
            commands.finish_marks(1e6)


def _moves(_now_s, done):
    done(None)


def _round_trip(message):
    assert m.decode(m.encode(message), type(message)) == message
