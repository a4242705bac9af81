import socket
import tracemalloc

import pytest

from edge.shared import mqtt
from edge.shared.config import Broker
from edge.shared.mqtt import Connection, LoginRefused, Unreachable
from tests.support.broker import Listener, Mosquitto, free_port
from tests.support.waiting import wait_for


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as running:
        yield running


def test_a_burst_arrives_whole_and_in_order(broker):
    payloads = [bytes([n]) * 100_000 for n in range(200)]
    with Listener(broker.settings) as listener, Connection(broker.settings) as sender:
        assert all(sender.publish("a/b", payload) for payload in payloads)
        assert sender.flush(60)
        wait_for(lambda: len(listener.heard) == 200)
        assert listener.on("b") == payloads
        assert sender._session.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_callbacks_may_fail_or_publish(broker):
    def echo(topic, payload, retained):
        connection.publish("out", payload)
        raise KeyError(topic)

    connection = Connection(
        broker.settings, subscriptions=["in"], on_message=echo, on_connect=lambda: 1 / 0
    )
    with connection, Listener(broker.settings, "out") as listener:
        listener.publish("in", b"1")
        listener.publish("in", b"2")
        wait_for(lambda: listener.on("out") == [b"1", b"2"])


def test_it_waits_for_a_broker_resubscribes_and_sends_nothing_late(tmp_path):
    broker, heard = Mosquitto(tmp_path), []
    connection = Connection(
        broker.settings, subscriptions=["t"], on_message=lambda *m: heard.append(m[1])
    )
    with connection.start():
        for turn in (b"first", b"second"):
            wait_for(lambda: isinstance(connection.problem, Unreachable))
            assert not connection.publish("t", b"late")
            with broker:
                wait_for(lambda: connection.connected)
                connection.publish("t", turn)
                wait_for(lambda turn=turn: turn in heard)
    assert heard == [b"first", b"second"]


def test_a_message_that_was_never_acknowledged_is_not_sent_again(broker):
    with Connection(broker.settings) as connection:
        broker.pause()
        assert connection.publish("old", b"1", retain=True)
        broker.kill()
        broker.start()
        wait_for(lambda: connection.sessions == 2 and connection.connected)
        assert connection.publish("z", b"2", retain=True) and connection.flush()
        with Listener(broker.settings) as listener:
            wait_for(lambda: listener.on("z"))
            assert listener.on("old") == []


def test_a_stalled_broker_bounds_the_queue_and_blocks_nothing(broker):
    with Connection(broker.settings) as connection:
        broker.pause()
        taken = [connection.publish("t", b"x" * 1000) for _ in range(mqtt.MAX_UNSENT + 50)]
        assert sum(taken) == mqtt.MAX_UNSENT
        assert not connection.flush(0.05)
        broker.resume()
        assert connection.flush(60)


def test_a_huge_message_is_passed_over_without_being_held(broker):
    huge = bytes(60 * 2**20)
    with Connection(broker.settings) as sender:
        sender.publish("t", huge, retain=True)
        assert sender.flush(60)
        tracemalloc.start()
        with Listener(broker.settings, "t") as listener:
            sender.publish("t", b"small")
            wait_for(lambda: listener.heard)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert listener.on("t") == [b"small"]
    assert peak < len(huge) / 4


def test_an_unreachable_broker_and_a_refused_login_are_told_apart(tmp_path):
    port = free_port()
    settings = Broker(host="127.0.0.1", port=port, username="delta", password="hunter2")
    with pytest.raises(Unreachable, match="cannot reach"):
        Connection(settings).connect()
    with Mosquitto(tmp_path, f"listener {port} 127.0.0.1\n", port):
        with pytest.raises(LoginRefused, match="delta") as refusal:
            Connection(settings).connect()
        with pytest.raises(Unreachable, match="does not speak TLS"):
            Connection(settings.at(f"mqtts://127.0.0.1:{port}")).connect()
    assert "hunter2" not in f"{refusal.value}{settings!r}"


def test_a_broker_that_never_answers_times_out(broker, monkeypatch):
    monkeypatch.setattr(mqtt, "CONNECT_TIMEOUT_S", 0.1)
    broker.pause()
    with pytest.raises(Unreachable, match="does not answer"):
        Connection(broker.settings).connect()
