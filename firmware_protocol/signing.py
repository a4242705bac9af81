"""A model is sent as a signed manifest that names the file, and then the file in chunks.

`cryptography` takes 6 MB of memory, so it is imported only when something is signed or verified.
"""

import base64
import hashlib
from contextlib import suppress
from typing import TYPE_CHECKING

from firmware_protocol.errors import RigwatchError
from firmware_protocol.messages import Chunk, Manifest, SignedManifest

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

CHUNK_BYTES = 96 * 1024
_KEY_BYTES = 32


def new_private_key() -> str:
    """Keys are their 32 raw bytes in base64, which fits on a line of a config file."""
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    return base64.b64encode(Ed25519PrivateKey.generate().private_bytes_raw()).decode()


def public_key_of(private_key: str) -> str:
    return base64.b64encode(_load_private_key(private_key).public_key().public_bytes_raw()).decode()


def public_key_bytes(text: str) -> bytes:
    with suppress(ValueError):
        if len(key := base64.b64decode(text.strip(), validate=True)) == _KEY_BYTES:
            return key
    raise RigwatchError(
        "`public_key` is not an Ed25519 key in base64; copy it from the file that "
        "`rigwatch init` wrote"
    )


def _load_private_key(text: str) -> "Ed25519PrivateKey":
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    try:
        return Ed25519PrivateKey.from_private_bytes(base64.b64decode(text.strip(), validate=True))
    except ValueError:
        raise RigwatchError(
            "the signing key is damaged; restore it from a backup or make a new one"
        ) from None


def _signed_bytes(manifest: Manifest) -> bytes:
    # The rig's name is the only free text. It comes last, so that two different manifests never
    # give the same bytes.
    fields = (
        "rigwatch-manifest-1",
        manifest.sha256,
        manifest.size,
        manifest.sequence,
        manifest.rig,
    )
    return "\n".join(map(str, fields)).encode()


def manifest_for(model: bytes, rig: str, sequence: int) -> Manifest:
    sha256 = hashlib.sha256(model).hexdigest()
    return Manifest(rig=rig, sha256=sha256, size=len(model), sequence=sequence)


def sign(manifest: Manifest, private_key: str) -> SignedManifest:
    return SignedManifest(manifest, _load_private_key(private_key).sign(_signed_bytes(manifest)))


def verify(signed: SignedManifest, public_key: str) -> Manifest:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    key = Ed25519PublicKey.from_public_bytes(public_key_bytes(public_key))
    try:
        key.verify(signed.signature, _signed_bytes(signed.manifest))
    except InvalidSignature:
        raise RigwatchError(
            "the model is not signed by the key that this rig trusts; push from the workspace "
            "that made the rig's config, or install that workspace's config on the Pi"
        ) from None
    return signed.manifest


def split(model: bytes) -> list[Chunk]:
    sha256 = hashlib.sha256(model).hexdigest()
    return [
        Chunk(sha256, offset, model[offset : offset + CHUNK_BYTES])
        for offset in range(0, len(model), CHUNK_BYTES)
    ]


class Assembly:
    """Gathers the file that a verified manifest names, from chunks in any order."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self._pieces: dict[int, bytes] = {}

    def add(self, chunk: Chunk) -> None:
        """Duplicates, and chunks of other files, are ignored."""
        offsets = range(0, self.manifest.size, CHUNK_BYTES)
        if chunk.sha256 == self.manifest.sha256 and chunk.offset in offsets:
            self._pieces[chunk.offset] = chunk.data

    @property
    def missing(self) -> int:
        """How many chunks are still to come."""
        return len(range(0, self.manifest.size, CHUNK_BYTES)) - len(self._pieces)

    def file(self) -> bytes:
        model = b"".join(self._pieces[offset] for offset in sorted(self._pieces))
        if len(model) < self.manifest.size:
            raise RigwatchError(
                f"the model is truncated: {len(model)} of {self.manifest.size} bytes arrived; "
                "push it again"
            )
        if hashlib.sha256(model).hexdigest() != self.manifest.sha256:
            raise RigwatchError("the model was altered after it was signed; push it again")
        return model
