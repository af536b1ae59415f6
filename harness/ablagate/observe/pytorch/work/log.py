"""Decides when to trace, and books the traced work.

Which updates are traced depends on their number alone, so it is the same in every arm: the first
16, then one in each of eight stretches a doubling, and never fewer than one in 256.
"""

from __future__ import annotations

from ablagate.evidence.observation import Work
from ablagate.evidence.series import Recorder
from ablagate.observe.digests import digest_text
from ablagate.observe.pytorch.work.operators import matrix_operators
from ablagate.observe.pytorch.work.tracer import tracer

_QUIET_UPDATES = 8
"""An evaluation is traced if this many updates have passed without one; else only a sample is."""
_MOST_GRAPHS = 64


def next_sampled(after: int) -> int:
    """The first sampled number above `after`.

    Its place in its stretch is scrambled, so that no periodic work always escapes.
    """
    number = after + 1
    while True:
        stretch = 1 << min(8, max(0, number.bit_length() - 4))
        start = number - number % stretch
        chosen = start + digest_text(str(start)) % stretch
        if chosen > after:
            return chosen
        number = start + stretch


def _span_of(update: int) -> int:
    """The first update of the span that holds `update`: there are four in each doubling."""
    return update - update % (1 << max(0, update.bit_length() - 3))


class _Evaluations:
    """Which runs of calls outside training are traced. Each lies between two updates."""

    def __init__(self) -> None:
        self._count, self._next = 0, 1
        self._latest = -_QUIET_UPDATES
        self._traced = False

    def traces(self, update: int) -> bool:
        if update != self._latest:
            self._count += 1
            self._traced = self._count == self._next or update - self._latest >= _QUIET_UPDATES
            if self._count == self._next:
                self._next = next_sampled(self._count)
            self._latest = update
        return self._traced


class WorkLog:
    def __init__(self, *, trace_all: bool) -> None:
        self.tracer = tracer()
        self.tracer.reset()
        self.total = 0
        self.sampled = True
        """Whether the current update is in the sample."""
        self.used = False
        """Whether anything may have been traced since the latest update."""
        self._trace_all = trace_all
        self.next = next_sampled(1)
        self._in_update = [0, 0]
        self._in_evaluation = [0, 0]
        self._account = self._in_update
        self._in_backward = False
        self._calls = self._evaluation_calls = 0
        # Apart, so that a teacher in every update does not thin out the model's own evaluation.
        self._evaluations = (_Evaluations(), _Evaluations())
        self._spans: dict[int, list[int]] = {}
        self._series = (Recorder(), Recorder())
        self._latest = (0, 0)
        self._passes = Recorder()
        self.passes, self.usual_passes = 0, -1
        self.graphs: dict[int, int] = {}
        """By the number of its nodes, the matrix operators in a loss's graph."""
        self._untraced: dict[int, int] = {}
        """Each such count to the first update that had it; 0 once a traced one has."""
        self.tracer.switch(True)

    def call(self, update: int, *, training: bool, validation: bool) -> None:
        """A top-level call begins, `update` updates into the run."""
        self.used = True
        self.book()
        wanted = self._trace_all or (not training and self._evaluations[validation].traces(update))
        self.tracer.switch(wanted or (self.sampled and not validation))
        if validation:
            self._account = self._in_evaluation
            self._evaluation_calls += self.tracer.on
        else:
            # Evaluation after all, if no update follows.
            self._account = self._in_update
            self._calls += self.tracer.on

    def backward(self, *, begins: bool) -> None:
        self.book()
        self._account = self._in_update
        self.tracer.switch(self.sampled)
        self._in_backward = begins and self.sampled

    def update(self, update: int) -> None:
        """An update ends. It may be left out if neither it nor the next one traces anything."""
        if self.sampled:
            self.book()
            forward, backward = self._latest = self._in_update[0], self._in_update[1]
            span = self._spans.setdefault(_span_of(update), [0, 0, 0, 0])
            span[:] = update, span[1] + 1, span[2] + forward, span[3] + backward
            for series, flops in zip(self._series, self._latest, strict=True):
                series.length = update - 1
                series.add(flops, lambda flops: {"flop": str(flops)})
        sampled = update + 1 == self.next
        if sampled:
            self.next = next_sampled(self.next)
        self.sampled = sampled or self._trace_all
        self.book()
        self._account = self._in_update
        self._in_update[:] = 0, 0
        self._calls, self.used = 0, False
        self.tracer.switch(self.sampled)

    def note_graph(self, loss: object, nodes: int, update: int) -> None:
        """torch numbers the nodes that it makes, so only a graph of a new size has to be read."""
        if nodes not in self.graphs:
            if len(self.graphs) >= _MOST_GRAPHS:
                return
            self.graphs[nodes] = matrix_operators(loss)
        count = self.graphs[nodes]
        self._untraced[count] = 0 if self.sampled else self._untraced.get(count, update)

    def note_passes(self, update: int) -> None:
        self.usual_passes, self._passes.length = self.passes, update - 1
        self._passes.add(self.passes, lambda passes: {"backward passes": str(passes)})

    def set_aside(self) -> None:
        """An optimizer's own products belong to the `optimizer` check, and only to the total."""
        self.total += self.tracer.take()

    def finish(self, updates: int) -> Work:
        self.book()
        for series in (*self._series, self._passes):
            series.length = updates
        return Work(
            spans=tuple((last, count, *work) for last, count, *work in self._spans.values()),  # type: ignore[misc]
            forward=self._series[0].series(),
            backward=self._series[1].series(),
            passes=self._passes.series(),
            evaluation=self._in_evaluation[0] + self._in_update[0],
            evaluation_backward=self._in_evaluation[1] + self._in_update[1],
            evaluation_calls=self._evaluation_calls + self._calls,
            unusual=min(filter(None, self._untraced.values()), default=0),
        )

    def book(self) -> None:
        flops = self.tracer.take()
        self._account[self._in_backward] += flops
        self.total += flops
