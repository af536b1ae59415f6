"""The private signing key: an OpenSSH Ed25519 file outside the project."""

import getpass
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ablagate.errors import InputError

VARIABLE = "ABLAGATE_KEY"
_FIX = f"Point {VARIABLE} at an OpenSSH Ed25519 private key, or unset it to have one made."


def private_key(root: Path) -> Ed25519PrivateKey:
    """The key that `ABLAGATE_KEY` names, else the user's own. It is made on first use."""
    path = _key_path(root)
    try:
        if not path.exists():
            _create(path)
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot use the signing key: {error.strerror}.", fix=_FIX) from None
    problem = f"{path} is not an OpenSSH private key"
    try:
        try:
            key = serialization.load_ssh_private_key(content, None)
        except TypeError:
            problem = f"That passphrase does not open {path}"
            key = serialization.load_ssh_private_key(content, _passphrase(path))
    except (ValueError, TypeError, UnsupportedAlgorithm) as error:
        raise InputError(f"{problem} ({error}).", fix=_FIX) from None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path} is not an Ed25519 key.", fix=_FIX)
    return key


def _key_path(root: Path) -> Path:
    named = os.environ.get(VARIABLE)
    if not named:
        config = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        return Path(config, "ablagate", "id_ed25519")
    if "PRIVATE KEY" in named or "\n" in named or "b3BlbnNzaC1rZXk" in named:
        fix = "Write the key to a file outside the project, and put that file's path there."
        raise InputError(f"{VARIABLE} holds a key, but must hold a path.", fix=fix)
    path = Path(os.path.realpath(os.path.expanduser(named)))
    if path.is_relative_to(root):
        raise InputError(
            f"{VARIABLE} names a file inside the project, where it could be committed or shipped.",
            fix=f"Move the key out of {root}.",
        )
    return path


def _create(path: Path) -> None:
    """Linking a finished file lets two first runs agree on one key, and never shows half of it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:  # its mode is 0600
        draft.write(
            Ed25519PrivateKey.generate().private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.OpenSSH,
                serialization.NoEncryption(),
            )
        )
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)


def _passphrase(path: Path) -> bytes:
    if not sys.stdin or not sys.stdin.isatty():
        fix = f"Run this in a terminal, or point {VARIABLE} at a key without one."
        raise InputError(f"{path} needs a passphrase.", fix=fix)
    return getpass.getpass(f"Passphrase for {path}: ").encode()
