"""Entry points of the arms. Each answers the test questions from the shared trajectories.

Memory and setting are per task and per seed, so a seed repeats the whole procedure but the head's
training. `steps` counts thinking steps a question; each step scores all of its choices.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ablagate

from .ibl import PyIBLChooser, Setting
from .policies import POLICIES, Memory, best_setting
from .trajectories import Floats, Integers, Trajectories


def merited(t: ablagate.Trial) -> None:
    """Tune on the selection questions, then let PyIBL decide the test questions."""
    policy = POLICIES[t.config["policy"]]
    for task, data in _tasks(t):
        memory, test = _memory(t, task, data), data.having("test")
        selection = data.having("selection")
        setting, _ = best_setting(policy, memory, selection, _grid(t), t.rng(f"sweep {task}"))
        choosers = [PyIBLChooser(decision) for decision in policy.decisions(memory, test)]
        depths = policy.depths(choosers, setting, len(test))
        _record_depths(t, test, depths, policy.steps(depths))
        t.log(**{f"{task}_{name}": value for name, value in setting._asdict().items()})
        np.save(t.dir / f"{task}.npy", depths)


def tuned_on_test(t: ablagate.Trial) -> None:
    """The best run of a sweep over the test questions themselves: an inflated figure."""
    policy = POLICIES[t.config["policy"]]
    for task, data in _tasks(t):
        memory, test = _memory(t, task, data), data.having("test")
        _, depths = best_setting(policy, memory, test, _grid(t), t.rng(f"sweep {task}"))
        _record_depths(t, test, depths, policy.steps(depths))


def random_depth(t: ablagate.Trial) -> None:
    """Deal the parent arm's depths to the task's questions at random. No state is paid for."""
    if t.parent is None:
        raise ValueError("random_depth deals another arm's depths: name that arm with `from`")
    for task, data in _tasks(t):
        depths = np.load(t.parent / f"{task}.npy")
        _record_depths(t, data.having("test"), t.rng(f"deal {task}").permutation(depths))


def static(t: ablagate.Trial) -> None:
    for _, data in _tasks(t):
        test = data.having("test")
        _record_depths(t, test, np.full(len(test), t.config["depth"]))


def oracle(t: ablagate.Trial) -> None:
    """The least depth open to the policy that is right: it reads the answer, so it is a ceiling."""
    for _, data in _tasks(t):
        test = data.having("test")
        depths = POLICIES[t.config["policy"]].reachable
        _record_depths(t, test, depths[test.correct[:, depths - 1].argmax(1)])


def backbone(t: ablagate.Trial) -> None:
    for _, data in _tasks(t):
        test = data.having("test")
        _record(t, test, test.backbone_scores.argmax(1) == test.answer)


def margin_router(t: ablagate.Trial) -> None:
    """CogRouter: below a margin, score again under the level-two prompt and keep the surer pass.

    Every threshold is recorded on both splits, and the study selects among them.
    """
    for _, data in _tasks(t):
        for role, threshold in itertools.product(("selection", "test"), t.config["thresholds"]):
            some = data.having(role)
            first, second = some.backbone_scores, some.level_two_scores
            switch = (_margin(first) < threshold) & (_margin(second) > _margin(first))
            answers = np.where(switch, second.argmax(1), first.argmax(1))
            _record(t, some, answers == some.answer, threshold=threshold)


def _tasks(t: ablagate.Trial) -> Iterator[tuple[str, Trajectories]]:
    data = Trajectories.load(t.needs["trajectories"], t.config["start"])
    return ((task, data[data.task == task]) for task in np.unique(data.task).tolist())


def _memory(t: ablagate.Trial, task: str, data: Trajectories) -> Memory:
    pool = data.having("memory")
    rows = t.rng(f"memory {task}").choice(len(pool), t.config["memory_size"], replace=False)
    memory = Memory.of(pool[rows])
    return memory.shuffled(t.rng(f"shuffle {task}")) if t.config["shuffle"] else memory


def _grid(t: ablagate.Trial) -> list[Setting]:
    """Each of a setting's four config keys is one value or a list of them."""
    axes = (np.atleast_1d(t.config[name]).tolist() for name in Setting._fields)
    return [Setting(*point) for point in itertools.product(*axes)]


def _margin(scores: Floats) -> Floats:
    ranked = np.sort(scores, axis=1)
    return ranked[:, -1] - ranked[:, -2]


def _record_depths(
    t: ablagate.Trial, test: Trajectories, depths: Integers, steps: Integers | None = None
) -> None:
    spent = depths if steps is None else steps
    correct = test.correct[np.arange(len(test)), depths - 1]
    _record(t, test, correct, reached=depths.astype(np.int8), steps=spent.astype(np.int8))


def _record(
    t: ablagate.Trial, questions: Trajectories, correct: NDArray[np.bool_], **columns: Any
) -> None:
    t.record(
        item=questions.id, task=questions.task, split=questions.role, correct=correct, **columns
    )
