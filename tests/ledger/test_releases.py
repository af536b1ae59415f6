"""What an earlier and a later release write, beside what this one does."""

import json
from base64 import b64decode
from pathlib import Path

import pytest

import ablagate
from ablagate.ledger.envelope import seal
from ablagate.ledger.keys import private_key
from ablagate.workflows.cache import cache
from ablagate.workflows.status import status
from tests.lab import resign

VERDICT = Path("ledger/gating/0002-verdict")
ENVELOPE = VERDICT / "verdict.dsse.json"


def statement(envelope):
    return json.loads(b64decode(json.loads(envelope.read_text())["payload"]))


def test_a_verdict_signs_its_defaults_and_rules_and_rests_on_those_alone(closed):
    plan = statement(ENVELOPE)["predicate"]["plan"]
    assert plan["arms"]["new"]["role"] == "treatment"
    assert plan["stages"][0]["gates"][0]["each"] == []
    assert {"bounds", "data", "items"} <= plan["rules"].keys()
    resign(ENVELOPE, lambda signed: signed["predicate"].update(study={"study": "unreadable"}))
    assert ablagate.verify(VERDICT).outcome == "close"


def edited(change):
    return lambda: resign(ENVELOPE, lambda signed: change(signed["predicate"]))


def new_kind():
    signed = statement(ENVELOPE) | {"predicateType": "urn:ablagate:erratum"}
    folder = VERDICT.with_name("0003-erratum")
    folder.mkdir()
    (folder / "erratum.dsse.json").write_bytes(
        seal(json.dumps(signed).encode(), private_key(folder))
    )


@pytest.mark.parametrize(
    "write",
    [
        edited(lambda record: record.update(format=99)),
        edited(lambda record: record.update(witness="someone")),
        edited(lambda record: record.update(outcome="withdrawn")),
        edited(lambda record: record["provenance"].update(cost=3)),
        edited(lambda record: record["plan"]["rules"].update(bounds=99)),
        edited(lambda record: record["plan"]["rules"].update(energy=1)),
        edited(lambda record: record["plan"]["arms"]["new"].update(quantize=True)),
        edited(
            lambda record: record["plan"]["stages"][0]["gates"][0].update(claim="sqrt(a.x) > 0")
        ),
        new_kind,
    ],
)
def test_what_a_newer_release_wrote_stops_only_its_own_mechanism(closed, write):
    write()
    assert "written by a newer release" in closed.check("close").message
    with pytest.raises(ablagate.VerificationError, match="written by a newer release"):
        ablagate.run(closed.path)
    assert closed.run("sparse", study="sparsity").outcome == "advance"
    assert closed.check().passed
    states = {row.mechanism: row.state for row in status(closed.root)}
    assert states == {"gating": "newer release", "sparsity": "advance"}
    assert cache(closed.root, prune=True).removed == 0
