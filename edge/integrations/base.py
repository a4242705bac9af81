"""What the daemon asks of an integration. Every call comes from its main thread."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from firmware_protocol.messages import Alert, Checkup, Print, State

Done = Callable[[str | None], None]
"""A callback that takes None for success, or a message with the cause and the fix."""


class Publish(Protocol):
    """Returns False if the message was dropped. Nothing is kept to be sent later."""

    def __call__(
        self, topic: str, payload: bytes, *, qos: int = 1, retain: bool = False
    ) -> bool: ...


class Host(NamedTuple):
    """What the daemon does for an integration."""

    publish: Publish
    post: Callable[[Callable[[], None]], None]
    """Runs a function on the main thread. It may be called from any thread."""
    record: Callable[[Print], None]
    """Journals a print's record until the workstation has stored it."""
    declare_healthy: Callable[[bool], State]
    """Declares the latest check-up healthy, given `insist`. A refusal raises RigwatchError."""
    listen: Callable[[float], None]
    """Asks for the sensor to be read until this monotonic time, because a check-up is running. Only
    the printer's accelerometer needs this, as it is not read between check-ups."""


class Integration:
    """`now_s` is monotonic. No call may block."""

    subscriptions: Sequence[str] = ()
    printer: str | None = None
    """What the printer is doing, if this integration knows."""

    def start(self) -> None:
        """Called before any other method."""

    def stop(self) -> None:
        """Called last. Unlike the other methods, it may block for a few seconds."""

    def on_connect(self, now_s: float) -> None:
        """Called on each connection to the broker."""

    def on_message(self, topic: str, payload: bytes, retained: bool, now_s: float) -> None:
        """Called with every message that any integration subscribed to."""

    def on_state(self, state: State, now_s: float) -> None:
        """Called at the start, on each change, and at least every ten seconds."""

    def on_alert(self, alert: Alert, now_s: float) -> None:
        """Called on each change of an alert, even offline, before the State that shows it."""

    def on_checkup(self, checkup: Checkup, now_s: float) -> None:
        """Called with each check-up's result, after the alerts that it changed."""

    def on_verdict(self, now_s: float) -> None:
        """Called when the model has classified a window, or found the printer idle in it."""

    def tick(self, now_s: float) -> None:
        """Called about once a second."""


@runtime_checkable
class StartsCheckups(Protocol):
    def start_checkup(self, now_s: float, done: Done) -> None: ...
