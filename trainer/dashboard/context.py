"""The state that the request handlers share, and helpers to parse requests and build responses."""

from collections.abc import Mapping
from typing import Protocol, TypeVar

import msgspec
from flask import Response, current_app, request

from firmware_protocol.errors import RigwatchError
from firmware_protocol.messages import one_line
from trainer.rigs.client import RigClient
from trainer.rigs.jobs import Jobs
from trainer.store.workspace import Rig, Workspace

T = TypeVar("T")


class SimulatedPrinter(Protocol):
    @property
    def faults(self) -> Mapping[str, float]: ...

    def loosen(self, state: str) -> None: ...

    def tighten(self, state: str | None) -> None:
        """None tightens everything."""


class Context:
    def __init__(
        self, workspace: Workspace, rig_client: RigClient, printer: SimulatedPrinter | None = None
    ) -> None:
        self.workspace, self.rig_client, self.printer = workspace, rig_client, printer
        self.jobs = Jobs(workspace.root / "jobs.json")

    def loosened(self, rig: str) -> str | None:
        """The fault that the owner set up for labelling, and has not yet confirmed as fixed."""
        job = self.jobs.latest(rig)
        return job.loosened if job else None


class Form(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base of each request's body or query."""


def context() -> Context:
    found: Context = current_app.extensions["rigwatch"]
    return found


def rig_named(name: str) -> Rig:
    workspace = context().workspace
    if not workspace.has_rig(name):
        raise RigwatchError(f"there is no rig {one_line(name, 64)!r}; choose one from the list")
    return Rig(workspace, name)


def body(kind: type[T]) -> T:
    try:
        return msgspec.json.decode(request.get_data(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RigwatchError(f"the request is malformed: {one_line(error, 200)}") from None


def query(kind: type[T]) -> T:
    try:
        return msgspec.convert(request.args.to_dict(), kind, strict=False)
    except msgspec.ValidationError as error:
        raise RigwatchError(f"the request is malformed: {one_line(error, 200)}") from None


def answer(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, mimetype="application/json")
