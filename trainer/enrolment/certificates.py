"""The workspace's own certificate authority, and the broker's certificate from it."""

import ipaddress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from firmware_protocol.errors import RigwatchError
from trainer.store.workspace import write_secret

AUTHORITY_LIFE = timedelta(days=30 * 365)
BROKER_LIFE = timedelta(days=5 * 365)
RENEW_WITHIN = timedelta(days=90)
# A Pi has no clock of its own, and may start with the date of its SD card's image.
_VALID_FROM = datetime(2020, 1, 1, tzinfo=UTC)
_AUTHORITY = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "rigwatch authority")])


def ensure_certificates(root: Path, host: str, now: datetime) -> str:
    """Make what is missing, expiring or for another host. Returns the authority's PEM text."""
    key_path, authority_path = root / "keys/authority.key", root / "keys/authority.crt"
    if not key_path.exists() or _due(authority_path, now):
        key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        authority = _issue(
            _AUTHORITY, key, key, now + AUTHORITY_LIFE, [x509.BasicConstraints(True, 0), usage], []
        )
        _write(authority_path, authority, key_path, key)

    names = x509.SubjectAlternativeName(
        [_general_name(name) for name in dict.fromkeys([host, "localhost", "127.0.0.1"])]
    )
    path, broker_key_path = root / "broker/broker.crt", root / "broker/broker.key"
    if not broker_key_path.exists() or _due(path, now) or not _fits(path, authority_path, names):
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = _issue(
            x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "rigwatch broker")]),
            key,
            _read_key(key_path),
            now + BROKER_LIFE,
            [x509.BasicConstraints(False, None)],
            [names, x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])],
        )
        _write(path, certificate, broker_key_path, key)
    return authority_path.read_text()


def expiry_warning(root: Path, now: datetime) -> str | None:
    path = root / "broker/broker.crt"
    if not path.exists() or not _due(path, now):
        return None
    return (
        f"the broker's certificate is good only until {_read(path).not_valid_after_utc:%Y-%m-%d}; "
        "run `rigwatch init` and install the broker folder on the Pi again"
    )


def _due(path: Path, now: datetime) -> bool:
    return not path.exists() or _read(path).not_valid_after_utc < now + RENEW_WITHIN


def _fits(path: Path, authority_path: Path, names: x509.SubjectAlternativeName) -> bool:
    certificate = _read(path)
    try:
        certificate.verify_directly_issued_by(_read(authority_path))
    except (InvalidSignature, ValueError):
        return False
    return certificate.extensions.get_extension_for_class(type(names)).value == names


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


def _issue(
    subject: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    signer: ec.EllipticCurvePrivateKey,
    until: datetime,
    critical: list[x509.ExtensionType],
    others: list[x509.ExtensionType],
) -> x509.Certificate:
    builder = x509.CertificateBuilder(
        _AUTHORITY, subject, key.public_key(), x509.random_serial_number(), _VALID_FROM, until
    )
    # Python 3.13 verifies strictly, and wants both key identifiers.
    identifiers = [
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    ]
    for extension in (*critical, *others, *identifiers):
        builder = builder.add_extension(extension, critical=extension in critical)
    return builder.sign(signer, hashes.SHA256())


def _write(
    path: Path, certificate: x509.Certificate, key_path: Path, key: ec.EllipticCurvePrivateKey
) -> None:
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    # If this is cut short, the missing certificate makes the next run start the pair afresh.
    path.unlink(missing_ok=True)
    write_secret(key_path, private.decode())
    write_secret(path, certificate.public_bytes(pem).decode())


def _read(path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(path.read_bytes())
    except ValueError:
        raise _damaged(path) from None


def _read_key(path: Path) -> ec.EllipticCurvePrivateKey:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), None)
    except ValueError:
        raise _damaged(path) from None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise _damaged(path)
    return key


def _damaged(path: Path) -> RigwatchError:
    return RigwatchError(f"{path} is damaged; restore it, or delete it and run `rigwatch init`")
