"""DSSE envelopes around in-toto statements. Nothing here touches the disk.

A payload is returned only after a trusted key has been found to have signed it.
"""

import base64
import json
from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ablagate.errors import VerificationError
from ablagate.ledger.signers import Signer, TrustedSigners, fingerprint

PAYLOAD_TYPE = "application/vnd.in-toto+json"
MAX_BYTES = 64 * 2**20


@dataclass(frozen=True)
class VerifiedPayload:
    payload: bytes
    signer: Signer


def seal(payload: bytes, key: Ed25519PrivateKey) -> bytes:
    return _envelope(payload, fingerprint(key.public_key()), key.sign(_signed_bytes(payload)))


def unseal(envelope: bytes, signers: TrustedSigners) -> VerifiedPayload:
    """`envelope` is unverified input. Raises VerificationError."""
    try:
        outer = json.loads(envelope)
        (signature,) = outer["signatures"]
        keyid = signature["keyid"]
        payload, signed = (base64.b64decode(text) for text in (outer["payload"], signature["sig"]))
        signer = signers.by_fingerprint.get(keyid)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise VerificationError("This is not a DSSE envelope with one signature.") from None
    if envelope.replace(b"\r\n", b"\n") != _envelope(payload, keyid, signed):
        raise VerificationError("This envelope was changed, or does not hold an in-toto statement.")
    if signer is None:
        raise VerificationError(
            f"It is signed by {keyid!s:.60}, a key that {signers.source} does not list.",
            fix="If you trust its holder, get their public key from them and add it there.",
        )
    try:
        signer.key.verify(signed, _signed_bytes(payload))
    except InvalidSignature:
        raise VerificationError("It was changed after it was signed.") from None
    return VerifiedPayload(payload, signer)


def _signed_bytes(payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def _envelope(payload: bytes, keyid: str, signature: bytes) -> bytes:
    """The one spelling that we write and accept, so that no byte of an entry can change unseen."""
    fields = {
        "payloadType": PAYLOAD_TYPE,
        "payload": base64.b64encode(payload).decode(),
        "signatures": [{"keyid": keyid, "sig": base64.b64encode(signature).decode()}],
    }
    return json.dumps(fields).encode() + b"\n"
