import http.client
import re
import socket

import pytest

from firmware_protocol.errors import RigwatchError
from trainer.dashboard import Dashboard, server
from trainer.dashboard.access import load_token
from trainer.dashboard.app import create_app
from trainer.dashboard.context import Context
from trainer.rigs.client import RigClient

PAGE = {"X-Rigwatch": "1"}


def api_requests(app):
    """Every route, so that a new one cannot be left unguarded."""
    rules = [rule for rule in app.url_map.iter_rules() if rule.endpoint not in ("page", "static")]
    assert len(rules) > 20
    return [
        ("POST" if "POST" in rule.methods else "GET", re.sub(r"<.*?>", "delta", rule.rule))
        for rule in rules
    ]


def statuses(app, headers):
    client = app.test_client()
    return {
        client.open(path, method=method, headers=headers).status_code
        for method, path in api_requests(app)
    }


def dashboard_of(rig, **options):
    return Dashboard(rig.workspace, RigClient(rig.workspace), **options)


def port_of(dashboard):
    return int(dashboard.url.rpartition(":")[2].rstrip("/"))


def status_of(dashboard, headers, body=None):
    link = http.client.HTTPConnection("127.0.0.1", port_of(dashboard))
    link.putrequest("POST" if body else "GET", "/api/simulator" if body else "/api/rigs")
    for name, value in headers.items():
        link.putheader(name, value)
    link.endheaders(body)
    with link.getresponse() as response:
        return response.status


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {**PAGE, "Origin": "http://other.test"},
        {**PAGE, "Origin": "http://localhost:81"},
        {**PAGE, "Origin": "null"},
        {**PAGE, "Host": "rebound.test", "Origin": "http://rebound.test"},
        {**PAGE, "Host": "localhost.rebound.test"},
        {**PAGE, "Host": "127.0.0.1.rebound.test"},
        {**PAGE, "X-Forwarded-For": "192.0.2.1"},
    ],
)
def test_only_our_own_page_at_localhost_is_answered(app, headers):
    assert statuses(app, headers) == {403}


@pytest.mark.parametrize("host", ["localhost:9000", "127.0.0.1:8642", "[::1]:8642"])
def test_any_loopback_name_and_port_will_do_so_that_a_tunnel_works(client, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert client.get("/api/rigs", headers=headers).status_code == 200


def test_no_answer_may_be_framed_sniffed_or_shared(client):
    preflight = client.options("/api/rigs", headers={"Origin": "http://other.test"})
    for response in (client.get("/"), client.get("/api/rigs"), client.get("/none"), preflight):
        policy = response.headers["Content-Security-Policy"]
        assert "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert "Access-Control-Allow-Origin" not in response.headers
        response.close()


@pytest.mark.parametrize("given", [None, "Bearer ", "Bearer right", "Bearer é", "right-token"])
def test_with_a_token_every_request_needs_it(rig, given):
    app = create_app(Context(rig.workspace, RigClient(rig.workspace)), "right-token")
    assert statuses(app, PAGE | ({"Authorization": given} if given else {})) == {401}


def test_beyond_loopback_there_is_a_private_token_that_is_never_printed(rig, caplog):
    path = rig.workspace.root / "keys" / "dashboard.token"
    with dashboard_of(rig, port=0) as dashboard:
        assert dashboard.url.startswith("http://127.0.0.1:") and not path.exists()
        assert status_of(dashboard, PAGE) == 200
        assert status_of(dashboard, PAGE | {"X-Forwarded-For": "192.0.2.1"}) == 403
    with dashboard_of(rig, host="0.0.0.0", port=0) as dashboard:
        token = path.read_text().strip()
        assert status_of(dashboard, PAGE) == 401
        assert status_of(dashboard, PAGE | {"Authorization": f"Bearer {token}"}) == 200
    assert path.stat().st_mode & 0o777 == 0o600 and load_token(path) == token
    assert str(path) in dashboard.notes[0]
    assert token not in dashboard.url + dashboard.notes[0] + caplog.text


def test_an_empty_or_exposed_token_is_refused(tmp_path):
    path = tmp_path / "token"
    load_token(path)
    path.write_text("\n")
    with pytest.raises(RigwatchError, match="must hold 16"):
        load_token(path)
    path.chmod(0o644)
    with pytest.raises(RigwatchError, match="others can read"):
        load_token(path)


def test_a_large_request_is_refused_before_it_is_read(rig):
    with dashboard_of(rig, port=0) as dashboard:
        assert status_of(dashboard, PAGE | {"Content-Length": "1000000000"}, b"{") == 413


def test_a_busy_default_port_gives_way_but_a_chosen_one_is_an_error(rig, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setattr(server, "DEFAULT_PORT", port)
        with dashboard_of(rig) as dashboard:
            assert port_of(dashboard) != port and status_of(dashboard, PAGE) == 200
            assert dashboard.notes == [f"Port {port} is busy, so the dashboard took a free one."]
        with pytest.raises(RigwatchError, match=r"already in use.*--port"):
            dashboard_of(rig, port=port).__enter__()
    with dashboard_of(rig) as dashboard:
        assert port_of(dashboard) == port and not dashboard.notes
