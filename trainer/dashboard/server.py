"""Serves the dashboard on a thread, beside the collector."""

import errno
import ipaddress
import logging
import socket
import threading
from typing import Any, Self

from waitress import wasyncore
from waitress.server import create_server

from firmware_protocol.errors import RigwatchError
from trainer.dashboard.access import load_token
from trainer.dashboard.app import MAX_BODY_BYTES, create_app
from trainer.dashboard.context import Context, SimulatedPrinter
from trainer.rigs.client import RigClient
from trainer.store.workspace import Workspace

DEFAULT_PORT = 8642
_THREADS = 8


class Dashboard:
    """A context manager that serves the page. `rig_client` must have `collect` and `deliver` set.

    Port 0 is any free one; None is the default port, or any free one if that is busy.
    """

    def __init__(
        self,
        workspace: Workspace,
        rig_client: RigClient,
        host: str = "127.0.0.1",
        port: int | None = None,
        printer: SimulatedPrinter | None = None,
    ) -> None:
        self.url = ""
        self.notes: list[str] = []
        """Messages for the owner once it has started. They never include the token."""
        self._context = Context(workspace, rig_client, printer)
        self._host, self._port = host, port
        self._channels: dict[int, Any] = {}
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        listener = self._listen()
        try:
            app = create_app(self._context, self._token_for(listener))
        except BaseException:
            listener.close()
            raise
        self.url = _url(listener)
        # waitress warns whenever a request waits for a thread, which is normal as the page loads.
        logging.getLogger("waitress").setLevel(logging.ERROR)
        self._server: Any = create_server(
            app,
            map=self._channels,
            sockets=[listener],
            threads=_THREADS,
            ident="rigwatch",
            max_request_body_size=MAX_BODY_BYTES,
            max_request_header_size=64 * 1024,
            channel_timeout=30,
            # Proxy headers are never trusted, but `check_host` must see them to refuse the request.
            clear_untrusted_proxy_headers=False,
        )
        self._thread = threading.Thread(target=self._serve, name="dashboard", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.task_dispatcher.shutdown()
        self._context.jobs.close()
        self._closing.set()
        self._server.pull_trigger()
        self._thread.join()
        wasyncore.close_all(self._channels)

    def _serve(self) -> None:
        """waitress's own loop cannot be stopped from another thread."""
        while not self._closing.is_set():
            wasyncore.loop(timeout=1, use_poll=True, map=self._channels, count=1)

    def _listen(self) -> socket.socket:
        port = DEFAULT_PORT if self._port is None else self._port
        try:
            try:
                return _bind(self._host, port)
            except OSError as error:
                if self._port is not None or error.errno != errno.EADDRINUSE:
                    raise
            self.notes.append(f"Port {port} is busy, so the dashboard took a free one.")
            return _bind(self._host, 0)
        except (OSError, UnicodeError) as error:
            cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
            raise RigwatchError(
                f"the dashboard cannot listen on {self._host!r}, port {port} ({cause}); give an "
                "address of this machine with --host, or another --port (0 takes any free one)"
            ) from None

    def _token_for(self, listener: socket.socket) -> str | None:
        if ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
            return None
        path = self._context.workspace.root / "keys" / "dashboard.token"
        self.notes.append(f"The page asks for the token in {path}.")
        return load_token(path)


def _bind(host: str, port: int) -> socket.socket:
    found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    family, _, _, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    return socket.create_server(address, family=family)


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = socket.gethostname()
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
