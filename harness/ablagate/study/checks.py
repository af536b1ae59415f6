"""The names of the parity checks. Every observed process imports this, so it imports nothing."""

VERSIONS = {
    "config": 1,
    **dict.fromkeys(("parameters", "trained", "init", "data", "updates", "optimizer"), 2),
    **dict.fromkeys(("modules", "flops", "backward", "precision"), 2),
    "items": 1,
    "frozen": 2,
}
"""Today's version of each parity rule. Whatever could change a status needs a new one."""
CHECKS = tuple(VERSIONS)
MEASURED_CHECKS = tuple(name for name in CHECKS if name not in ("config", "items", "frozen"))
"""The checks that compare one measurement in two trials."""
ASPECTS = ("data.extra",)
"""The parts of checks that a waiver may name."""

WAIVER_ALIASES = {
    "architecture": ("parameters", "trained", "init", "modules", "flops", "backward"),
    "all": MEASURED_CHECKS,
}
