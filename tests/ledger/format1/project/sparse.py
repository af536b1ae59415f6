"""A mechanism whose code lies in two modules."""

from scoring import score


def trial(t):
    variant = t.config["variant"]
    items = list(range(20))
    penalty = 0.5 if variant == "sparse" else 0.0
    scores = [score(item, t.seed) - penalty for item in items]
    t.record(item=items, score=scores)
    t.log(penalty=penalty)
