"""Whom to trust: the Ed25519 keys of a file in OpenSSH's `allowed_signers` format."""

import base64
import binascii
import fnmatch
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from ablagate.errors import InputError, Location
from ablagate.study.files import shown

MAX_BYTES = 1_000_000

_WIRE_PREFIX = b"\0\0\0\x0bssh-ed25519\0\0\0\x20"
_LINE = re.compile(r'("[^"]*"|\S+)\s+(?:((?:"[^"]*"|[^\s"])+)\s+)??((?:ssh|ecdsa|sk)-\S+)\s+(\S+)')


@dataclass(frozen=True)
class Signer:
    name: str
    key: Ed25519PublicKey

    def __str__(self) -> str:
        return f"{self.name} ({fingerprint(self.key)})"


@dataclass(frozen=True)
class TrustedSigners:
    source: str
    """Where they came from, for messages."""
    by_fingerprint: Mapping[str, Signer]


def fingerprint(key: Ed25519PublicKey) -> str:
    """As `ssh-keygen -l` prints it."""
    digest = hashlib.sha256(_WIRE_PREFIX + key.public_bytes_raw()).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def signer_line(key: Ed25519PublicKey, name: str | None = None) -> str:
    """The line that trusts `key`. Without a name it says nothing about its holder."""
    raw = key.public_bytes_raw()
    name = name or f"key-{raw[:4].hex()}"
    if not re.fullmatch(r'[^\s"#,]+', name) or not name.isprintable():
        raise InputError(f"{name!r} cannot name a signer.", fix="Use one word or an email address.")
    return f"{name} ssh-ed25519 {base64.b64encode(_WIRE_PREFIX + raw).decode()}\n"


def read_signers(path: Path) -> TrustedSigners:
    try:
        with path.open("rb") as file:
            return parse_signers(file.read(MAX_BYTES + 1), shown(path))
    except OSError as error:
        raise InputError(f"Cannot read {shown(path)}: {error.strerror}.") from None


def parse_signers(content: bytes, source: str) -> TrustedSigners:
    if len(content) > MAX_BYTES:
        raise InputError("A signers file may hold at most 1 MB.", at=Location(source))
    signers = {}
    for number, line in enumerate(content.decode("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            if signer := _signer(line.strip()):
                signers[fingerprint(signer.key)] = signer
        except (ValueError, binascii.Error):
            fix = "Each line is a name and a public key: NAME ssh-ed25519 AAAA..."
            raise InputError(
                "This is not a signer.", at=Location(source, number), fix=fix
            ) from None
    return TrustedSigners(source, signers)


def _signer(line: str) -> Signer | None:
    """None for a well-formed line that does not trust its key here without conditions."""
    if not (match := _LINE.match(line[:20_000])):
        raise ValueError(line)
    name, options, kind, encoded = match.groups()
    if kind != "ssh-ed25519" or (options and not _allows_us(options)):
        return None
    wire = base64.b64decode(encoded, validate=True)
    if not wire.startswith(_WIRE_PREFIX):
        raise ValueError(line)
    return Signer(name.strip('"'), Ed25519PublicKey.from_public_bytes(wire[len(_WIRE_PREFIX) :]))


def _allows_us(options: str) -> bool:
    match = re.fullmatch(r'namespaces="([^"]*)"', options, re.IGNORECASE)
    patterns = match[1].split(",") if match else []
    hits = [each for each in patterns if fnmatch.fnmatchcase("ablagate", each.lstrip("!"))]
    return bool(hits) and not any(each.startswith("!") for each in hits)
