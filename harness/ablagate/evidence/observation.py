"""What the harness measured of one running trial: plain data, stored in verdicts as JSON.

An update is an optimizer step and all the work since the step before. Evaluation is the work after
the last update, and any call without gradients to a model that is being trained.
"""

from dataclasses import dataclass, field

from ablagate.evidence.series import Series

TRAINING_CHECKS = ("trained", "data", "updates", "optimizer", "backward")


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
    outputs: str = ""
    """Digest of what its models returned outside training."""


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
