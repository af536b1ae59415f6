import base64
import hashlib
import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given, settings
from hypothesis import strategies as st
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey

import ablagate
from ablagate import InputError, Refusal, VerificationError
from ablagate.ledger.envelope import seal, unseal
from ablagate.ledger.keys import private_key
from ablagate.ledger.signers import fingerprint, parse_signers, signer_line
from ablagate.workflows.register import register, reopen, trust
from tests.lab import resign

VERDICT = Path("ledger/gating/0002-verdict")
ENVELOPE = VERDICT / "verdict.dsse.json"
KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
TRUSTED = parse_signers(signer_line(KEY.public_key()).encode(), "signers")


def rebind(name, content):
    """Replace a file of the verdict, and sign its new digest."""
    (VERDICT / name).write_bytes(content)

    def change(statement):
        (subject,) = (each for each in statement["subject"] if each["name"] == name)
        subject["digest"]["sha256"] = hashlib.sha256(content).hexdigest()

    resign(ENVELOPE, change)


def parquet(table):
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, store_schema=False, dictionary_pagesize_limit=2**24)
    return sink.getvalue().to_pybytes()


def test_securesystemslib_accepts_every_envelope(closed):
    public = serialization.load_ssh_public_key(
        Path("ledger/signers").read_bytes().split(b" ", 1)[1]
    )
    key = SSlibKey.from_crypto(public, keyid=fingerprint(public))
    envelopes = list(Path("ledger").rglob("*.dsse.json"))
    assert len(envelopes) == 3
    for path in envelopes:
        envelope = Envelope.from_dict(json.loads(path.read_text()))
        assert list(envelope.verify([key], 1)) == [key.keyid]
        assert json.loads(envelope.payload)["_type"] == "https://in-toto.io/Statement/v1"


def test_a_verdict_holds_no_path_of_this_machine(closed, tmp_path_factory):
    texts = [path.read_bytes() for path in VERDICT.iterdir()]
    texts.append(base64.b64decode(json.loads(ENVELOPE.read_text())["payload"]))
    for place in (tmp_path_factory.getbasetemp(), sys.prefix, os.environ["ABLAGATE_KEY"]):
        assert not any(str(place).encode() in text for text in texts)


def test_changing_or_deleting_any_file_fails_check_and_names_it(closed):
    files = [path for path in Path("ledger/gating").rglob("*") if path.is_file()]
    assert len(files) >= 6
    for path in files:
        content = path.read_bytes()
        middle = len(content) // 2
        flipped = content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
        for damage in (flipped, content + b" ", None):
            path.unlink() if damage is None else path.write_bytes(damage)
            result = closed.check("close")
            assert not result.passed
            assert str(path) in result.message
        path.write_bytes(content)
    assert closed.check("close").passed


def test_added_reordered_and_transplanted_entries_fail_check(closed):
    closed.run("sparse", file="other", study="other")
    shutil.copytree("ledger", "kept")

    def fails(message):
        assert message in closed.check("close").message
        shutil.rmtree("ledger")
        shutil.copytree("kept", "ledger")

    (VERDICT / "notes.md").write_text("It really passed.")
    fails("notes.md: The entry's signature omits it")
    VERDICT.rename("ledger/gating/0001-verdict")
    Path("ledger/gating/0001-registration").rename("ledger/gating/0002-registration")
    fails("0001-verdict/verdict.dsse.json: It does not follow")
    shutil.rmtree(VERDICT)
    shutil.copytree("ledger/other/0002-verdict", VERDICT)
    fails("verdict.dsse.json: It belongs to `other`")
    shutil.rmtree("ledger/gating/0001-registration")
    fails("0001-*: This entry is missing")
    Path("ledger/gating").rename("ledger/elsewhere")
    fails("head.dsse.json: It belongs to `gating`")


@pytest.mark.parametrize(
    ("lie", "says"),
    [
        (lambda p: p.update(outcome="advance"), "the outcome as advance"),
        (lambda p: p["gates"][0].update(value=0.049), "value of gates.helps"),
        (lambda p: p["parity"][0].update(status="absent", check="other"), "parity of"),
        (lambda p: p["plan"]["arms"]["new"].update(seeds=[1]), "a trial that the study lacks"),
        (lambda p: p["plan"]["arms"].pop("old"), "Its study is invalid"),
        (lambda p: p.update(format=3), "Upgrade ablagate"),
        (lambda p: p.update(method="other"), "gives the method as other"),
        (lambda p: p.pop("gates"), "malformed at gates"),
    ],
)
def test_a_correctly_signed_lie_fails(closed, lie, says):
    resign(ENVELOPE, lambda statement: lie(statement["predicate"]))
    with pytest.raises(VerificationError, match=says):
        ablagate.verify(VERDICT)


def test_signed_evidence_that_gives_another_verdict_fails(closed):
    table = pq.read_table(VERDICT / "items-0000.parquet")
    index = table.schema.get_field_index("correct")
    rebind("items-0000.parquet", parquet(table.set_column(index, "correct", [[True] * 200])))
    with pytest.raises(VerificationError, match="does not follow from its evidence"):
        ablagate.verify(VERDICT)


@pytest.mark.parametrize("name", ["../../signers", "/etc/hostname", "a/b", "..", ""])
def test_a_path_that_leaves_the_folder_is_refused(closed, name):
    resign(ENVELOPE, lambda statement: statement["subject"][0].update(name=name))
    with pytest.raises(VerificationError, match="not a file of its folder"):
        ablagate.verify(VERDICT)


def test_links_pipes_and_oversized_files_are_refused_unread(closed):
    report = VERDICT / "report.md"
    report.rename("report.md")
    for make in (lambda: report.symlink_to(closed.root / "report.md"), lambda: os.mkfifo(report)):
        make()
        with pytest.raises(VerificationError, match="a link or a special file"):
            ablagate.verify(VERDICT)
        report.unlink()
    os.truncate(ENVELOPE, 2**31)
    with pytest.raises(VerificationError, match="over the limit"):
        ablagate.verify(VERDICT)


def test_malformed_and_explosive_evidence_is_refused(closed):
    repeated = pa.DictionaryArray.from_arrays(pa.repeat(0, 100_000), ["x" * 200_000])
    for name, content, says in [
        ("items-0000.parquet", parquet(pa.table({"item": repeated})), "may expand to at most"),
        ("items-0000.parquet", parquet(pa.table({"item": [[1]]})), "holds list"),
        ("items-0000.parquet", parquet(pa.table({"item": [1]})), "run past the end"),
        ("items-0000.parquet", b"PAR1", "items-0000.parquet: This evidence cannot be read"),
        ("trials.jsonl", b"[" * 100_000, "trials.jsonl: This evidence cannot be read"),
    ]:
        rebind(name, content)
        with pytest.raises(VerificationError, match=says):
            ablagate.verify(VERDICT)


@settings(max_examples=300)
@given(at=st.integers(0, 300), cut=st.integers(0, 30), noise=st.binary(max_size=4))
def test_an_envelope_opens_only_as_it_was_sealed(at, cut, noise):
    sealed = seal(b'{"a": 1}', KEY)
    changed = sealed[:at] + noise + sealed[at + cut :]
    if changed.replace(b"\r\n", b"\n") == sealed:
        assert unseal(changed, TRUSTED).payload == b'{"a": 1}'
    else:
        with pytest.raises(VerificationError):
            unseal(changed, TRUSTED)


@given(
    st.recursive(
        st.none() | st.integers() | st.sampled_from(["", "AAAA", "é"]),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(st.sampled_from(["payload", "signatures", "sig", "keyid"]), inner)
        ),
    )
)
def test_other_json_is_no_envelope(value):
    with pytest.raises(VerificationError):
        unseal(json.dumps(value).encode(), TRUSTED)


def test_trust_never_comes_from_the_verdict(closed, tmp_path, monkeypatch):
    copy = shutil.copytree(VERDICT, tmp_path / "mail/verdict")
    monkeypatch.chdir(copy.parent)
    with pytest.raises(VerificationError, match="--signers"):
        ablagate.verify(copy)
    assert ablagate.verify(copy, signers=closed.root / "ledger/signers").outcome == "close"
    (tmp_path / "mine").write_text(signer_line(KEY.public_key()))
    with pytest.raises(VerificationError, match="does not list"):
        ablagate.verify(closed.root / VERDICT, signers=tmp_path / "mine")


@pytest.mark.parametrize(
    ("options", "trusted"),
    [
        ("", True),
        ('namespaces="git,abla*"', True),
        ('namespaces="git"', False),
        ('namespaces="*,!ablagate"', False),
        ("cert-authority", False),
        ('valid-before="20200101"', False),
    ],
)
def test_a_signer_with_conditions_is_not_trusted(options, trusted):
    key = signer_line(KEY.public_key()).split(" ", 1)[1].strip()
    text = f"# Keys.\n\nrsa ssh-rsa AAAA\r\nssh-bot {options} {key} laptop\r\n"
    assert bool(parse_signers(text.encode(), "signers").by_fingerprint) is trusted


def test_an_unlisted_key_is_refused_until_it_is_trusted(closed, tmp_path, monkeypatch):
    monkeypatch.delenv("ABLAGATE_KEY")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    with pytest.raises(Refusal, match="ablagate trust"):
        closed.run("sparse", study="other")
    assert stat.S_IMODE((tmp_path / "config/ablagate/id_ed25519").stat().st_mode) == 0o600
    trust(closed.root, "second")
    assert closed.run("sparse", study="other").provenance.signer.startswith("second (SHA256:")


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs OpenSSH")
def test_keys_are_interchangeable_with_opensshs(lab, tmp_path, monkeypatch):
    def keygen(*arguments):
        return subprocess.check_output(["ssh-keygen", *arguments], text=True)

    ours = private_key(lab.root).public_key()
    assert keygen("-y", "-f", os.environ["ABLAGATE_KEY"]).split()[1] in signer_line(ours)
    keygen("-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "id")
    monkeypatch.setenv("ABLAGATE_KEY", str(tmp_path / "id"))
    lab.write("ledger/signers", "me " + (tmp_path / "id.pub").read_text())
    assert keygen("-l", "-f", tmp_path / "id").split()[1] in lab.run().provenance.signer


def test_a_key_in_the_wrong_place_is_refused_and_never_printed(lab, monkeypatch):
    private_key(lab.root)
    secret = Path(os.environ["ABLAGATE_KEY"]).read_text()
    for value, says in [(secret, "must hold a path"), ("keys/id", "inside the project")]:
        monkeypatch.setenv("ABLAGATE_KEY", value)
        with pytest.raises(InputError, match=says) as raised:
            lab.run()
        assert secret.splitlines()[2] not in str(raised.value)


def test_processes_that_write_at_once_make_one_chain(lab):
    studies = [lab.study(file=f"s{seed}", seeds=[seed]) for seed in range(4)]
    command = [sys.executable, "-m", "ablagate", "register"]
    writers = [subprocess.Popen([*command, path], stdout=subprocess.DEVNULL) for path in studies]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert register(lab.study(seeds=[9])) == "ledger/gating/0005-registration"


def test_a_crash_between_an_entry_and_its_head_loses_nothing(closed):
    head = Path("ledger/gating/head.dsse.json").read_bytes()
    reopen(closed.root, "gating", "A bug.")
    Path("ledger/gating/head.dsse.json").write_bytes(head)
    closed.write("ledger/gating/.draft/trials.jsonl", "[")
    assert ablagate.run(closed.path).path == "ledger/gating/0005-verdict"
    assert closed.check("close").passed
