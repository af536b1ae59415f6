"""Plan and evidence to a verdict: no disk, clock, randomness or torch."""
