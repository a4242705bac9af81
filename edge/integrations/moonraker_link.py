"""The WebSocket to Moonraker. What is sent while it is down is dropped, never sent later."""

import logging
import socket
import struct
import threading
from collections.abc import Callable, Sequence
from functools import partial

from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect
from websockets.sync.connection import Connection

from edge.shared.config import MoonrakerSettings
from firmware_protocol.errors import RigwatchError
from firmware_protocol.messages import one_line

log = logging.getLogger(__name__)
_silent_logger = logging.Logger("websockets", logging.CRITICAL)
"""The library's logging is off: it repeats ours with tracebacks, and can show the API key."""

FIRST_RETRY_S = 0.5
LONGEST_RETRY_S = 8.0
_OPEN_S = 5.0
_LONGEST_MESSAGE_BYTES = 8 * 2**20
"""Room for Klipper's whole config, with the owner's macros."""
_LONGEST_SEND = struct.pack("ll", 1, 0)
"""One second, as a timeval."""


def open_socket(settings: MoonrakerSettings, path: str = "websocket") -> ClientConnection:
    try:
        opened = connect(
            f"ws{settings.address.removeprefix('http').rstrip('/')}/{path}",
            additional_headers={"X-Api-Key": settings.api_key} if settings.api_key else None,
            user_agent_header="rigwatch",
            proxy=None,
            max_size=_LONGEST_MESSAGE_BYTES,
            compression=None,
            open_timeout=_OPEN_S,
            close_timeout=1,
            logger=_silent_logger,
        )
    except (OSError, ValueError, WebSocketException) as error:
        cause = one_line(getattr(error, "strerror", None) or error, 200)
        raise RigwatchError(
            f"no Moonraker answers at {settings.address} ({cause}); check that it runs, and `url` "
            "under [moonraker]"
        ) from None
    # A Moonraker that has stopped reading must not hold up the daemon's main thread.
    opened.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, _LONGEST_SEND)
    return opened


class Link:
    """Keeps a connection open on its own thread, and `post`s callbacks to the main thread."""

    def __init__(
        self, settings: MoonrakerSettings, post: Callable[[Callable[[], None]], None]
    ) -> None:
        self._settings = settings
        self._post = post
        self._socket: Connection | None = None
        self._closing = threading.Event()

    def start(
        self, on_open: Callable[[], None], on_text: Callable[[str], None], keywords: Sequence[str]
    ) -> None:
        """Moonraker broadcasts to all clients, so only messages with a keyword go to `on_text`."""
        run = partial(self._run, on_open, on_text, keywords)
        threading.Thread(target=run, name="moonraker", daemon=True).start()

    def send(self, text: str) -> bool:
        try:
            if (opened := self._socket) is not None:
                opened.send(text)
        except (OSError, WebSocketException):
            return False
        return opened is not None

    def stop(self) -> None:
        self._closing.set()
        if (opened := self._socket) is not None:
            opened.close()

    def _run(
        self, on_open: Callable[[], None], on_text: Callable[[str], None], keywords: Sequence[str]
    ) -> None:
        retry_s, logged = FIRST_RETRY_S, False
        while not self._closing.is_set():
            try:
                with open_socket(self._settings) as opened:
                    self._socket = opened
                    log.info("connected to Moonraker at %s", self._settings.address)
                    retry_s, logged = FIRST_RETRY_S, False
                    self._post(on_open)
                    for text in opened:
                        if isinstance(text, str) and any(keyword in text for keyword in keywords):
                            self._post(partial(on_text, text))
            except RigwatchError as error:
                if not logged:
                    log.info("%s (retrying)", error)
                logged = True
            except (OSError, WebSocketException):
                log.info("lost the connection to Moonraker")
            self._socket = None
            retry_s = min(2 * retry_s, LONGEST_RETRY_S)
            self._closing.wait(retry_s)
