import secrets

import pytest
from msgspec.structs import replace

from tests.support.broker import Mosquitto
from tests.support.browser import chromium
from tests.support.stand_in import StandIn
from tests.support.workspace import new_rig
from trainer.dashboard import Dashboard
from trainer.dashboard.app import create_app
from trainer.dashboard.context import Context
from trainer.rigs.client import RigClient


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop on this thread, so it must not outlast these tests."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def rig(tmp_path):
    return new_rig(tmp_path / "workspace")


@pytest.fixture
def url(rig):
    """Of a dashboard whose store the test fills. No rig answers."""
    with Dashboard(rig.workspace, RigClient(rig.workspace), port=0) as dashboard:
        yield dashboard.url


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("broker")) as started:
        yield started


@pytest.fixture
def pi(broker, tmp_path):
    """A stand-in rig on the broker, with its `rig`, `rig_client` and dashboard `url`."""
    rig = new_rig(tmp_path / "workspace", replace(broker.settings, prefix=secrets.token_hex(4)))
    with (
        RigClient(rig.workspace, collect=True) as rig_client,
        StandIn(rig) as stand_in,
        Dashboard(rig.workspace, rig_client, port=0) as dashboard,
    ):
        stand_in.rig_client, stand_in.url = rig_client, dashboard.url
        yield stand_in


@pytest.fixture
def app(rig):
    return create_app(Context(rig.workspace, RigClient(rig.workspace)), token=None)


@pytest.fixture
def client(app):
    client = app.test_client()
    client.environ_base["HTTP_X_RIGWATCH"] = "1"
    return client
