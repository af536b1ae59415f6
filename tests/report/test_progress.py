import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from ablagate.execute.events import Event
from ablagate.report.commands.progress import LiveProgress
from ablagate.study.plan import TrialKey
from tests.report.samples import printed

KEYS = [TrialKey("gated", (("note", "[red]\x1b"),), seed) for seed in range(3)]


def progress_of(events, clock=lambda: 0.0, **options):
    def follow(events, console):
        with LiveProgress(console, clock) as notify:
            for event in events:
                notify(event)

    return printed(follow, events, **options)


def whole_run(keys, detail=""):
    planned = [Event("planned", key) for key in keys]
    return planned + [Event(kind, key, detail) for key in keys for kind in ("started", "finished")]


def test_log_has_plain_lines_and_a_tally():
    key = TrialKey("gated", (), 0)
    assert progress_of(whole_run([key])).splitlines() == [
        "started   gated seed 0 (0/1 done, 0:00)",
        "finished  gated seed 0 (1/1 done, 0:00)",
        "Trials: 1 run, in 0:00.",
        "",
    ]


@pytest.mark.parametrize("terminal", [False, True])
def test_results_never_show(terminal, capsys):
    failed = Event("failed", TrialKey("plain", (), 0), "accuracy 0.93")
    text = progress_of([*whole_run(KEYS, "accuracy 0.93"), failed], force_terminal=terminal)
    assert "0.93" not in text
    assert "Trials: 3 run and 1 failed," in text
    assert capsys.readouterr() == ("", "")


def test_terminal_shows_what_is_running_as_text():
    text = progress_of([Event("started", KEYS[0])], force_terminal=True, encoding="ascii")
    assert r'gated(note="[red]\u001b") seed 0' in text


def test_one_reason_for_redoing_many_trials_is_given_once():
    text = progress_of([Event("redone", key, "models/net.py changed") for key in KEYS])
    assert text.count("models/net.py changed") == 1


def test_trial_asked_for_again_is_not_counted_as_reused():
    again = [Event("planned", KEYS[0]), Event("reused", KEYS[0]), Event("reused", KEYS[1])]
    assert "Trials: 1 run and 1 reused," in progress_of([*whole_run(KEYS[:1]), *again])


def test_ten_thousand_trials_write_a_short_log_that_keeps_going():
    keys = [TrialKey("gated", (), seed) for seed in range(10_000)]
    noise = [Event("retried", key, "it was lost") for key in keys]
    text = progress_of([*whole_run(keys), *noise], itertools.count(step=0.01).__next__)
    assert 55 < len(text.splitlines()) < 80
    assert "10,000 run," in text


def test_events_from_many_threads_all_count():
    def follow(keys, console):
        with LiveProgress(console) as notify, ThreadPoolExecutor(4) as pool:
            pool.map(notify, (Event("finished", key) for key in keys))

    keys = [TrialKey("gated", (), seed) for seed in range(200)]
    assert "200 run," in printed(follow, keys, force_terminal=True)
