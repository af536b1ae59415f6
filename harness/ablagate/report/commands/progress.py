"""The progress of a run: which trials are going, never what they found.

A look at partial results would let a researcher abandon a run that is going badly, so the detail
of a finished or failed trial is never printed. Output stays bounded however many trials there are.
"""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from ablagate.report.formats.terminal import Screen
from ablagate.report.model import Item, Items
from ablagate.report.words import duration, listed
from ablagate.study.plan import TrialKey

if TYPE_CHECKING:
    from ablagate.execute.events import Event

_NOTICES = 10
"""Of each kind."""
_LINES_IN_FULL = 40
_SECONDS_BETWEEN_LINES = 30
"""In a log, once the first lines have been written."""
_TRIALS_SHOWN = 6
_BAR = 20


class LiveProgress:
    """Call it with each event, from any thread. Without a terminal it writes plain lines."""

    def __init__(self, console: Console, clock: Callable[[], float] = time.monotonic) -> None:
        self._screen = Screen(console)
        self._clock = clock
        self._began = self._last_line = clock()
        self._lock = threading.Lock()
        self._planned: set[TrialKey] = set()
        self._running: dict[TrialKey, float] = {}
        self._ended: dict[TrialKey, str] = {}
        self._noticed: dict[str, set[str]] = {}
        self._lines = 0
        self._live: Live | None = None
        if console.is_interactive:
            self._live = Live(
                console=console,
                get_renderable=self._display,
                transient=True,
                refresh_per_second=2,
                redirect_stdout=False,
                redirect_stderr=False,
            )

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()
        if self._ended:
            self._screen.show([self._screen.text(self._tally(), "dim"), self._screen.text("")])

    def __call__(self, event: Event) -> None:
        with self._lock:
            self._count(event)
            entry = self._notice(event) or self._log_line(event)
        # Printing takes the display's lock, and the display takes ours.
        if entry:
            self._screen.show(self._screen.blocks([Items((entry,))]))

    def _count(self, event: Event) -> None:
        if (key := event.key) is None:
            return
        self._planned.add(key)
        if event.kind == "started":
            self._running[key] = self._clock()
            self._ended.pop(key, None)
        elif event.kind in ("finished", "failed", "reused"):
            self._running.pop(key, None)
            # A later stage asks again for what an earlier one ran: that is no reuse.
            self._ended.setdefault(key, event.kind)

    def _notice(self, event: Event) -> Item | None:
        """What is worth keeping on the screen. One reason is given once, for its first trial."""
        if event.kind not in ("redone", "retried", "failed", "waiting", "note"):
            return None
        trial = str(event.key or "")
        detail = "" if event.kind == "failed" else event.detail
        seen = self._noticed.setdefault(event.kind, set())
        subject = trial if event.kind in ("failed", "retried") else detail
        if subject in seen or len(seen) > _NOTICES:
            return None
        seen.add(subject)
        if len(seen) > _NOTICES:
            return Item("and others, which are not listed", event.kind)
        return Item(detail, event.kind, trial)

    def _log_line(self, event: Event) -> Item | None:
        if self._live or event.kind not in ("started", "finished"):
            return None
        now = self._clock()
        if self._lines >= _LINES_IN_FULL and now - self._last_line < _SECONDS_BETWEEN_LINES:
            return None
        self._lines += 1
        self._last_line = now
        return Item(f"{event.key} ({self._position()})", event.kind.ljust(len("finished")))

    def _position(self) -> str:
        elapsed = duration(self._clock() - self._began)
        return f"{len(self._ended):,}/{len(self._planned):,} done, {elapsed}"

    def _tally(self) -> str:
        ended = Counter(self._ended.values())
        counts = {
            "run": ended["finished"],
            "reused": ended["reused"],
            "failed": ended["failed"],
            "not run": len(self._planned) - len(self._ended),
        }
        parts = listed(f"{count:,} {word}" for word, count in counts.items() if count)
        elapsed = duration(self._clock() - self._began)
        return f"Trials: {parts}, in {elapsed}."

    def _display(self) -> RenderableType:
        with self._lock:
            total, done, position = len(self._planned), len(self._ended), self._position()
            running = list(self._running.items())
        now, text = self._clock(), self._screen.text
        if not total:
            return text(f"Preparing trials ({duration(now - self._began)})", "dim")
        bar = Table.grid(padding=(0, 1))
        bar.add_row(text("Trials", "bold"), ProgressBar(total, done, _BAR), text(position))
        lines = [f"  {duration(now - since)}  {key}" for key, since in running[:_TRIALS_SHOWN]]
        if len(running) > _TRIALS_SHOWN:
            lines.append(f"  and {len(running) - _TRIALS_SHOWN:,} more")
        return Group(bar, *(text(line, "dim") for line in lines))
