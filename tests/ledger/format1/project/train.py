"""Right or wrong on 40 items. Each variant has its own skill."""

SKILL = {"plain": 0.3, "gated": 0.8, "deep": 0.8, "wide": 0.3, "tall": 0.36, "later": 0.8}


def trial(t):
    skill = SKILL[t.config["variant"]] * 100
    correct = [(item * 37 + t.seed * item * 11) % 100 < skill for item in range(40)]
    t.record(item=list(range(40)), correct=correct)
