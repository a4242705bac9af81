"""An MQTT broker on a free loopback port, so that the demo needs none installed."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import amqtt.broker

from edge.shared.config import Broker

_HOST = "127.0.0.1"


@contextmanager
def loopback_broker() -> Iterator[Broker]:
    with socket.create_server((_HOST, 0)) as probe:
        port = probe.getsockname()[1]

    async def start() -> amqtt.broker.Broker:
        broker = amqtt.broker.Broker(
            {
                "listeners": {"default": {"type": "tcp", "bind": f"{_HOST}:{port}"}},
                "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {}},
            }
        )
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="broker", daemon=True)
    thread.start()
    broker = asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield Broker(host=_HOST, port=port)
    finally:
        asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
