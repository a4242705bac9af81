"""A workspace on the Mosquitto that `init` configures."""

import re

from edge.shared.config import Broker
from tests.support.broker import Mosquitto, free_port
from trainer.enrolment.enrol import initialise


def enrol_with_own_broker(root):
    """Run `rigwatch init` as an owner would. Returns the broker, not yet started."""
    port = free_port()
    initialise(root, pi=f"127.0.0.1:{port}")
    return Mosquitto(root / "broker", (root / "broker/mosquitto.conf").read_text(), port)


def login_in(path, ca=None):
    """The settings that an owner would copy out of one of the files in integrations/."""
    found = {key.lower(): value for key, value in re.findall(r"(?m)^(\w+): (.*)", path.read_text())}
    return Broker(
        host=found["broker"],
        port=int(found["port"]),
        username=found["username"],
        password=found["password"],
        ca=ca and ca.read_text(),
    )
