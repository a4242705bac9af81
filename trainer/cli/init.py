"""`rigwatch init`."""

import os
import sys
from pathlib import Path

import click

from edge.shared.cli_options import notify_option
from firmware_protocol.errors import RigwatchError
from trainer.cli.shared import PATH, echo_json, json_option, say, workspace_path


@click.command()
@click.option("--rig", "rig_name", help="The printer's name.  [default: delta]")
@click.option(
    "--pi",
    metavar="HOST[:PORT]",
    help="The Pi's address. rigwatch sets up a broker there, with TLS.  [default: localhost]",
)
@click.option(
    "--broker", metavar="[mqtts://]HOST[:PORT]", help="Use a broker that you run already."
)
@click.option(
    "--username",
    help="The login at --broker. Its password is asked for, or taken from $RIGWATCH_PASSWORD.",
)
@click.option("--ca", type=PATH, help="The certificate authority of --broker, as a PEM file.")
@click.option("--prefix", help="The first level of every topic.  [default: rigwatch]")
@notify_option
@json_option
def init(
    rig_name: str | None,
    pi: str | None,
    broker: str | None,
    username: str | None,
    ca: Path | None,
    prefix: str | None,
    notify: tuple[str, ...],
    as_json: bool,
) -> None:
    """Make a workspace, a signing key and a rig's config.

    Run it again to add a rig, move the broker, renew an expiring certificate or replace a lost
    key. It never removes data.
    """
    from msgspec.structs import replace

    from edge.shared.config import Broker, read_config_text
    from trainer.enrolment.enrol import initialise

    existing = None
    if broker is not None:
        existing = Broker().at(f"mqtts://{broker}" if ca and "://" not in broker else broker)
        if ca is not None:
            try:
                existing = replace(existing, ca=read_config_text(ca))
            except RigwatchError:
                raise RigwatchError(
                    f"cannot read a certificate from {ca}; give --ca the PEM file of the authority "
                    "that signed the broker's"
                ) from None
        if username is not None:
            existing = replace(existing, username=username, password=_password(username))
    elif username or ca:
        raise click.UsageError("--username and --ca go with --broker")

    done = initialise(
        workspace_path(), rig_name, pi=pi, existing=existing, prefix=prefix, notify=notify
    )
    if as_json:
        return echo_json(done)
    say(f"Workspace {done.workspace}: {', '.join(done.rigs)}, with the broker at {done.broker}.")
    broker_is_here = done.broker.startswith("localhost:")
    together = done.broker_folder and done.configs and len(done.rigs) == 1 and not broker_is_here
    if done.broker_folder and not together:
        say(f"Copy {done.broker_folder} to the broker's machine, and in it: sudo sh install.sh")
    if done.broker_folder and broker_is_here:
        say("That broker serves this computer alone. For a Pi, run `rigwatch init --pi HOST`.")
    for config in done.configs:
        paths = [config, str(done.broker_folder)] if together else [config]
        names = " ".join(Path(path).name for path in paths)
        say(f"Copy {' and '.join(paths)} into a clone of rigwatch on the rig's Pi, and there run:")
        say(f"  sudo sh systemd/install.sh {names}")
    for login in done.service_logins:
        say(f"Optional: {login} says how to connect that service.")
    if not done.broker_folder and not done.configs:
        say("Everything is up to date.")
    return None


def _password(username: str) -> str:
    if password := os.environ.get("RIGWATCH_PASSWORD"):
        return password
    if not sys.stdin.isatty():
        raise click.ClickException(
            "there is no terminal to ask for the password at; set RIGWATCH_PASSWORD"
        )
    return str(click.prompt(f"Password of {username}", hide_input=True, err=True))
