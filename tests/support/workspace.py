"""A workspace to test in, and the `rigwatch` command run against it."""

import contextlib
import io
import json
import sys
from unittest import mock

import numpy as np

from edge.shared.config import Broker
from firmware_protocol.channels import CHANNELS
from firmware_protocol.messages import Alert, Batch, State
from trainer.cli import main
from trainer.enrolment.enrol import initialise
from trainer.store.workspace import Workspace

NO_BROKER = Broker(host="127.0.0.1", port=1)


def new_rig(root, broker=NO_BROKER, name="delta"):
    initialise(root, name, existing=broker)
    return Workspace(root).rig(name)


def noise(count, seed=0, scale=300):
    return np.random.default_rng(seed).normal(0, scale, (count, 12)).astype(np.int16)


def batch(recording, start, counts, rate_hz=100.0, channels=CHANNELS):
    return Batch(
        recording=recording,
        start=start,
        channels=channels,
        rate_hz=rate_hz,
        began_at=1.7e9,
        data=counts.astype("<i2").tobytes(),
    )


def a_state(**changes):
    return State(
        **{"state": "normal", "sensor": "ok", "run": "r", "uptime_s": 1, "at": 1, **changes}
    )


def an_alert(**changes):
    fields = {"id": "a1", "revision": 0, "status": "raised", "kind": "fault", "state": "JB-1"}
    return Alert(
        **{**fields, "inspect": "i", "evidence": "e", "raised_at": 1, "changed_at": 1, **changes}
    )


class Cli:
    """Runs `rigwatch` in this process, through the entry point that users call."""

    def __init__(self, workspace):
        self.workspace = workspace

    def attempt(self, *arguments, typed=""):
        """Returns the exit status, standard output and standard error."""
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in "12")
        argv = ["rigwatch", "-w", str(self.workspace), *map(str, arguments)]
        with (
            mock.patch.multiple(sys, argv=argv, stdin=io.StringIO(typed)),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            try:
                main()
            except SystemExit as ended:
                status = ended.code
        if isinstance(status, str):
            print(status, file=err)
            status = 1
        return status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode()

    def __call__(self, *arguments, typed=""):
        status, out, err = self.attempt(*arguments, typed=typed)
        assert status == 0, out + err
        return out

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def json_lines(self, *arguments):
        return [json.loads(line) for line in self(*arguments, "--json").splitlines()]

    def error(self, *arguments):
        """Run a command that must fail, and return its one line of error."""
        status, _, err = self.attempt(*arguments)
        assert status == 1 and len(err.splitlines()) == 1, (status, err)
        return err
