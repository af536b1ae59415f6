"""What the harness measured of one running trial: plain data, stored in verdicts as JSON.

An update is an optimizer step and all the work since the step before. Evaluation is the work after
the last update, and any call without gradients to a model that is being trained.
"""

from dataclasses import dataclass, field
from typing import Literal

from ablagate.evidence.series import Series

TRAINING_CHECKS = ("trained", "data", "updates", "optimizer", "gradients", "backward")


@dataclass(frozen=True)
class Weights:
    """Counts are of scalars, tied tensors once. A digest is of one tensor's bytes."""

    total: int = 0
    trainable: int = 0
    trained: dict[int, int] = field(default_factory=dict)
    """Each update at which more parameters got their first gradient, to the count so far."""
    thawed: dict[int, int] = field(default_factory=dict)
    """Each sampled update at which the count of optimized, trainable parameters changed, to it."""
    untrained: tuple[str, ...] = ()
    """The first few trainable tensors that no gradient moved."""
    fixed: str = ""
    """Digest of the names of the tensors that take no gradient."""
    initial: dict[str, str] = field(default_factory=dict)
    """`name[shape]` to its digest as training began or, without training, at first use."""
    final: str = ""
    """The digests of every tensor at the end, separated by spaces."""
    saved: str = ""
    """Further digests, of checkpoints that were evaluated or saved after the last update."""
    statistics: str = ""
    """The digests of normalisation statistics at first use."""
    changed: str = ""
    """A tensor that changed after its first use, if any did."""
    learned: str = ""
    """Digest of the final values of the tensors that training changed."""
    draws: str = ""
    """Digest of every random draw of weights. It differs once one more number is drawn."""
    drawn: dict[str, str] = field(default_factory=dict)
    """Each distribution to the digests of the tensors that began just as they were drawn."""
    spreads: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The mean and deviation of each tensor that was drawn, then edited, and never loaded."""
    sums: dict[str, int] = field(default_factory=dict)
    """Checksums that add up over ranks: of each final shard, or of each tensor if none trained."""
    buffers: dict[str, str] = field(default_factory=dict)
    """`name[shape]` to its digest at first use, for the first 256 that are no such statistics."""
    learned_buffers: dict[str, str] = field(default_factory=dict)
    """Those of a state dict that hold floats and then changed, to their final digests."""


@dataclass(frozen=True)
class Data:
    batches: Series = field(default_factory=Series)
    """Each training batch that a DataLoader or `t.batches` delivered."""
    fields: dict[str, str] = field(default_factory=dict)
    """Each part of those batches, to its digest over the whole run."""
    inputs: Series = field(default_factory=Series)
    """At each update, what the model was given, beyond the delivered batches."""
    labels: Series = field(default_factory=Series)
    """At each update, what the loss was given, beyond those."""
    label_kind: str = ""
    """The dtypes of the first update's labels that resemble no part of a delivered batch."""
    others: Series = field(default_factory=Series)
    """At each update, further constants that may be data or the mechanism's own, such as a mask."""
    sizes: Series = field(default_factory=Series)
    """The examples in each update."""
    examples: int = 0
    fed: Series = field(default_factory=Series)
    """With delivered batches: at each update, all its inputs and labels, however divided."""
    input_field: str = ""
    """The part of the batches that the model is given, or else the largest."""
    source: str = ""
    """What is known of the first training loader's data set."""
    rows: str = ""
    """Digest of the set of inputs that were trained on, each with its label."""


@dataclass(frozen=True)
class Calls:
    """Calls to modules that own parameters."""

    training: Series = field(default_factory=Series)
    count: int = 0
    evaluation: str = ""
    """Digest of the calls in evaluation, whatever their order."""
    evaluation_count: int = 0
    evaluation_kinds: dict[str, str] = field(default_factory=dict)
    """The first few kinds of call in evaluation, to their number."""
    compiled: bool = False
    """Whether any ran inside compiled code, which shows only the shapes at its boundary."""
    counts: Series = field(default_factory=Series)
    """The calls in each update."""
    weighed: Series = field(default_factory=Series)
    """The same, each weighed by the size of its batch, so that dividing one changes nothing."""
    evaluation_weighed: int = 0
    modes: Series = field(default_factory=Series)
    """At each update, the modes in which the trained models were called."""
    other_modes: dict[str, str] = field(default_factory=dict)
    """Those of `evaluation`, and of `other models` in training."""


@dataclass(frozen=True)
class Work:
    """Floating-point operations of matrix kernels: twice their multiply-adds."""

    spans: tuple[tuple[int, int, int, int], ...] = ()
    """The traced updates, in stretches that are the same in every trial.

    Each gives its last traced update, how many it traced, and their work outside and inside
    backward.
    """
    forward: Series = field(default_factory=Series)
    """At each update, the work outside backward in the latest traced update."""
    backward: Series = field(default_factory=Series)
    passes: Series = field(default_factory=Series)
    """The backward passes in every update."""
    evaluation: int = 0
    evaluation_backward: int = 0
    evaluation_calls: int = 0
    """The top-level calls that `evaluation` covers."""
    unusual: int = 0
    """The first update whose loss had a number of matrix operators that no traced one had."""


@dataclass(frozen=True)
class Edit:
    """Something done outside an optimizer's steps."""

    first: int
    """The update at which it was first seen."""
    count: int = 0
    """How often. 0 if it shows only in sampled updates."""
    factor: float | None = None
    """Where it merely multiplied, by what."""


@dataclass(frozen=True)
class Steps:
    passes: int = 0
    """Every backward pass, whether or not an update followed."""
    edits: dict[str, Edit] = field(default_factory=dict)
    """Gradients left uncleared (`clearing`), cleared within an update (`dropping`) or changed
    before a step (`edits`); `weights` or optimizer `state` changed between steps."""
    operators: Series = field(default_factory=Series)
    """The operators behind the loss, with their settings, at updates 1, 2, 4, 16, 64 and so on."""
    replays: int = 0
    """Of CUDA graphs. One that holds an optimizer's step is also an update."""
    first_gradient: float = 0.0
    """Its norm, at the first step."""
    moved: tuple[float, ...] = ()
    """A sketch of how the largest tensor moved in the first 16 updates."""


@dataclass(frozen=True)
class Pass:
    """The distinct rows in like passes of scoring, by whether they had been trained on."""

    kind: Literal["fresh", "trained", "mixed"]
    """Up to 1% of a fresh pass was trained on, and at least 95% of a trained one."""
    trained: int
    fresh: int
    dropout: bool


@dataclass(frozen=True)
class Scoring:
    """Model calls outside training. A row that a model made is no input."""

    rows: int = 0
    one_in: int = 1
    """The share of the distinct rows that the digests cover."""
    inputs: str = ""
    last: str = ""
    """A sample of the rows of the last round, which is the same for the same rows."""
    labels: dict[str, str] = field(default_factory=dict)
    """By dtype, the digest of the labels and further inputs, each with its row."""
    elements: int = 0
    """The size of every call's input, whoever made it."""
    tokens: int = 0
    outputs: str = ""
    """The sum of what the models returned."""
    nan: bool = False
    functions: tuple[str, ...] = ()
    """What torch then did with that."""
    passes: tuple[Pass, ...] = ()
    """Those of the last round."""
    update: int = 0
    """The updates before that round."""
    novel_until: int = 0
    """The last update that trained on a row for the first time."""


@dataclass(frozen=True)
class Faults:
    """What went wrong in a trial, whatever it is compared with."""

    infinite_loss: int = 0
    """The first such update."""
    nan_weight: str = ""
    idle: bool = False
    """It computed gradients in order to train, and no weight changed."""
    stale: bool = False
    """The models that it scored last hold none of the weights that it trained."""
    stray: str = ""
    """A tensor with gradients that no optimizer holds, where one holds tensors of no model."""
    missed_load: str = ""
    """The first key of a state dict of which nothing was loaded."""


@dataclass(frozen=True)
class Process:
    """One Python process of a trial."""

    rank: int = 0
    started: int = 0
    """Orders the processes of one rank until they are merged."""
    active: bool = False
    """Whether any model, optimizer, matrix kernel or training batch was seen."""
    unseen: dict[str, str] = field(default_factory=dict)
    """Each check whose subject could not be seen, to why."""
    updates: int = 0
    model_calls: int = 0
    weights: Weights = field(default_factory=Weights)
    data: Data = field(default_factory=Data)
    optimizer: Series = field(default_factory=Series)
    groups: tuple[int, ...] = ()
    """The parameters in each optimizer group."""
    members: str = ""
    """Digest of the names of the tensors in each."""
    calls: Calls = field(default_factory=Calls)
    work: Work = field(default_factory=Work)
    precision: Series = field(default_factory=Series)
    evaluation_precision: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str | Series] = field(default_factory=dict)
    """Each optimizer setting by itself: its value, or its values if it changed."""
    steps: Steps = field(default_factory=Steps)
    scoring: Scoring = field(default_factory=Scoring)
    faults: Faults = field(default_factory=Faults)
    opening: str = ""
    """Digest of the input of its first model call."""
    acting: int = 0
    """The model calls whose output the script sampled from or took a maximum of."""
    seeds: tuple[str, ...] = ()
    """The first few seeds that the script gave the global generators."""


@dataclass(frozen=True)
class Observation:
    """A count is None where it could not be seen; `flops` also unless everything was traced."""

    parameters: int | None = None
    updates: int | None = None
    calls: int | None = None
    flops: int | None = None
    processes: tuple[Process, ...] = ()
    """By rank. Empty if nothing was observed at all."""
    stopped: bool = False
    """Whether a preflight cut the trial short."""
