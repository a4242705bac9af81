"""Writes Mosquitto's configuration folder: TLS, a login for each client, and its access list."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edge.shared.config import Broker, Config
from edge.shared.shipped import shipped
from firmware_protocol.topics import EVERY_RIG, Leaf
from trainer.store.workspace import write_secret

TO_RIG = (Leaf.STORED, Leaf.COMMAND, Leaf.MANIFEST, Leaf.CHUNK)
FROM_RIG = tuple(leaf for leaf in Leaf if leaf not in TO_RIG)
_ROUNDS = 101  # Mosquitto's default. The passwords are random, so more rounds would add nothing.


@dataclass(frozen=True)
class Login:
    username: str
    password: str
    reads: Sequence[str]
    writes: Sequence[str]


def workstation_login(broker: Broker) -> Login:
    return _login(broker, EVERY_RIG, reads=FROM_RIG, writes=TO_RIG)


def rig_login(config: Config) -> Login:
    return _login(config.broker, config.rig, reads=TO_RIG, writes=FROM_RIG)


def write_broker_folder(folder: Path, broker: Broker, logins: Sequence[Login]) -> None:
    local = broker.host in ("localhost", "127.0.0.1")
    settings = [
        "# Written by `rigwatch init`. Run `mosquitto -c mosquitto.conf` here, or see install.sh.",
        "allow_anonymous false",
        "password_file ./passwords",
        "acl_file ./acl",
        "set_tcp_nodelay true",
        f"max_packet_size {2**20}",
        f"listener {broker.port}" + (" 127.0.0.1" if local else ""),
        "certfile ./broker.crt",
        "keyfile ./broker.key",
    ]
    acl = []
    for login in logins:
        acl += ["", f"user {login.username}"]
        acl += [f"topic read {topic}" for topic in login.reads]
        acl += [f"topic write {topic}" for topic in login.writes]
    passwords = [f"{login.username}:{_hashed(login.password)}" for login in logins]
    for name, lines in {"mosquitto.conf": settings, "acl": acl[1:], "passwords": passwords}.items():
        write_secret(folder / name, "\n".join(lines) + "\n")
    write_secret(folder / "install.sh", shipped("broker.sh"))


def _login(broker: Broker, rig: str, reads: Sequence[Leaf], writes: Sequence[Leaf]) -> Login:
    assert broker.username is not None and broker.password is not None
    return Login(
        broker.username,
        broker.password,
        [broker.topics.of(rig, leaf) for leaf in reads],
        [broker.topics.of(rig, leaf) for leaf in writes],
    )


def _hashed(password: str) -> str:
    """Hash a password as `mosquitto_passwd` does, since the workstation may lack that tool."""
    # The salt is derived from the random password, so an unchanged login gives an unchanged file.
    salt = hashlib.sha256(b"salt" + password.encode()).digest()[:12]
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ROUNDS)
    return f"$7${_ROUNDS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"
