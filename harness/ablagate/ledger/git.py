"""The ledger as it stood at a git commit: its signers, and proof that it has only grown since."""

import hashlib
import subprocess
from pathlib import Path

from ablagate.errors import InputError, VerificationError
from ablagate.ledger.chain import HEAD
from ablagate.ledger.entry import damaged
from ablagate.ledger.signers import TrustedSigners, parse_signers


class PastLedger:
    def __init__(self, root: Path, ref: str) -> None:
        self.root = root
        self.ref = ref
        commit = self._git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        listing = self._git("ls-tree", "-r", "-z", commit.decode().strip(), "--", "ledger")
        rows = (row.decode(errors="replace").partition("\t") for row in listing.split(b"\0") if row)
        self.blobs = {name: details.split()[2] for details, _, name in rows}

    def signers(self) -> TrustedSigners:
        if "ledger/signers" not in self.blobs:
            raise VerificationError(
                f"{self.ref} has no ledger/signers, so it trusts nobody.",
                fix="Merge ledger/signers first, or name the keys to trust with --signers FILE.",
            )
        content = self._git("cat-file", "blob", self.blobs["ledger/signers"])
        return parse_signers(content, f"ledger/signers at {self.ref}")

    def check_only_grown(self) -> None:
        """Every entry that the commit holds is still here, unchanged.

        An envelope binds the other files of its entry, which a filter such as LFS may stand for.
        """
        fix = f"Restore it from {self.ref}. If this branch is behind that, merge or rebase first."
        for name, blob in self.blobs.items():
            path = self.root / name
            if name.endswith(".dsse.json") and path.name != HEAD:
                if not path.is_file():
                    raise damaged(path, f"It is in the ledger at {self.ref}, and gone here.", fix)
                content = path.read_bytes()
                forms = (content, content.replace(b"\r\n", b"\n"))
                if not any(_blob_id(form, len(blob)) == blob for form in forms):
                    raise damaged(path, f"It has changed since {self.ref}.", fix)

    def _git(self, *arguments: str) -> bytes:
        try:
            done = subprocess.run(["git", *arguments], cwd=self.root, capture_output=True)
        except OSError as error:
            raise InputError(f"--since needs git: {error.strerror}.") from None
        if done.returncode:
            why = done.stderr.decode(errors="replace").strip()
            fix = "Name a commit or branch of this repository. In CI, fetch it first."
            raise InputError(f"git cannot read `{self.ref}`: {why}", fix=fix)
        return done.stdout


def _blob_id(content: bytes, digits: int) -> str:
    algorithm = hashlib.sha1 if digits == 40 else hashlib.sha256
    return algorithm(b"blob %d\0%b" % (len(content), content)).hexdigest()
