"""A small training loop whose every part can be replaced, observed in this process."""

import itertools
import json
from dataclasses import asdict

import torch
import yaml
from pydantic import TypeAdapter
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from ablagate.evidence.observation import Observation
from ablagate.evidence.records import TrialEvidence
from ablagate.judging.parity import compare, compare_early
from ablagate.observe import Observer, PreflightOver
from ablagate.observe.preflight import UPDATES
from ablagate.report.findings import worded_row
from ablagate.study import from_document
from ablagate.study.plan import TrialKey

torch.set_num_threads(1)
_ADAPTER = TypeAdapter(Observation)
_source = torch.Generator().manual_seed(5)
X, Y = torch.randn(64, 6, generator=_source), torch.randint(3, (64,), generator=_source)
HELD_X, HELD_Y = torch.randn(64, 6, generator=_source), torch.randint(3, (64,), generator=_source)


class Net(nn.Module):
    def __init__(self, activation, width=8, blocks=1, dropout=0.0):
        super().__init__()
        self.first = nn.Linear(6, width)
        self.blocks = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))
        self.last = nn.Linear(width, 3)
        self.activation = activation
        self.dropout = nn.Dropout(dropout)

    def forward(self, x):
        hidden = self.activation(self.first(x))
        for block in self.blocks:
            hidden = hidden + self.dropout(self.activation(block(hidden)))
        return self.last(hidden)


class Loop:
    """Trains on a DataLoader. `activation` is the mechanism, which parity must not object to."""

    updates = 40
    batch_size = 8

    def __init__(self, observer, activation=torch.relu):
        self.observer, self.activation, self.update = observer, activation, 0

    def run(self):
        self.net = self.model()
        self.opt = self.optimizer()
        self.setup()
        for self.update, (x, y) in zip(range(1, self.updates + 1), self.batches(), strict=False):  # noqa: B020
            self.before()
            self.step(*self.edit(x, y))
            self.after()
        self.evaluate()

    def model(self):
        return Net(self.activation)

    def optimizer(self):
        return torch.optim.SGD(self.net.parameters(), lr=0.01)

    def loader(self):
        return DataLoader(TensorDataset(X, Y), self.batch_size, shuffle=True)

    def batches(self):
        return itertools.chain.from_iterable(itertools.repeat(self.loader()))

    def edit(self, x, y):
        return x, y

    def step(self, x, y):
        self.opt.zero_grad()
        self.loss(x, y).backward()
        self.opt.step()

    def loss(self, x, y):
        return F.cross_entropy(self.net(x), y)

    def evaluate(self):
        self.net.eval()
        with torch.no_grad():
            self.net(HELD_X)

    def setup(self):
        pass

    before = after = setup


class Sliced(Loop):
    """Slices its own batches."""

    def batches(self):
        source = torch.Generator().manual_seed(torch.initial_seed())
        while True:
            rows = torch.randint(len(X), (self.batch_size,), generator=source)
            yield X[rows], Y[rows]


class Marked(Sliced):
    def batches(self):
        return self.observer.batches(super().batches())


def variant(base=Loop, /, **parts):
    return type("Variant", (base,), parts)


def watch(function, seed=0, **options):
    """The observation of `function(observer)`."""
    if options.get("preflight") is True:
        options["preflight"] = UPDATES
    observer = Observer(seed, **options)
    observer.start()
    try:
        function(observer)
    except PreflightOver:
        pass
    finally:
        observation = observer.finish()
    return observation


def observe(loop, activation=torch.relu, **options):
    return watch(lambda observer: loop(observer, activation).run(), **options)


def stored(observation):
    """The observation as `verify` reads it, whatever the order of its keys."""
    return _ADAPTER.validate_json(json.dumps(asdict(observation), sort_keys=True))


def compared(plan, evidence):
    return [worded_row(row) for row in compare(plan, evidence)]


def study(**keys):
    document = {"study": "s", "run": "m:f", "arms": {"a": {}, "b": {}}, "gates": {"g": "a.x > b.x"}}
    return from_document(document | keys)


def rows(one, other, *, early=False, **keys):
    """Each check's result on two observations."""
    evidence = {
        TrialKey(arm, (), 0): TrialEvidence(observation=observation)
        for arm, observation in (("a", one), ("b", other))
    }
    results = (compare_early if early else compare)(study(**keys), evidence)
    return {row.check: worded_row(row) for row in results}


def arms(one, other=None, **options):
    """Two loops, which also differ in their activation."""
    return observe(one, **options), observe(other or one, torch.tanh, **options)


def waived(one, other, **options):
    """What the printed line names, having checked that it is enough."""
    lines = {row.waiver for row in rows(one, other, **options).values() if row.voids}
    keys = yaml.safe_load(lines.pop()) if lines else {"parity": {}}
    assert not lines
    assert not failures(rows(one, other, **options, **keys))
    names = [*keys["parity"].get("waive", ())]
    return " ".join([*names, *(f"{name}~" for name in keys["parity"].get("tolerance", ()))])


def failures(found):
    return {check: row.detail for check, row in found.items() if row.voids}
