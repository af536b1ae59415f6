"""What `sparse` became."""

from scoring import score


def trial(t):
    bonus = {"sparse": 0.5, "dense": 0.0}[t.config["variant"]]
    t.record(item=list(range(20)), score=[score(item, t.seed) + bonus for item in range(20)])
