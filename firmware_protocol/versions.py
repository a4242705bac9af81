"""Checks the format version of a JSON description before the rest of it is decoded."""

import msgspec

from firmware_protocol.errors import RigwatchError


class _VersionOnly(msgspec.Struct):
    format: int


def read_version(text: str | bytes, newest: int, what: str) -> int:
    """Returns the `format` field, and refuses a version above `newest`.

    A newer format may have other fields, so decoding it whole would report damage instead of
    asking for an upgrade. `what` names the file in the message, as in "the model".
    """
    version = msgspec.json.decode(text, type=_VersionOnly).format
    if version > newest:
        raise RigwatchError(
            f"{what} has format {version} and this rigwatch reads up to {newest}; upgrade rigwatch"
        )
    return version
