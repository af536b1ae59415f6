"""The names of the parity checks. Every observed process imports this, so it imports nothing."""

MEASURED_CHECKS = (
    "parameters",
    "trained",
    "init",
    "data",
    "updates",
    "optimizer",
    "modules",
    "flops",
    "backward",
    "precision",
)
"""The checks that compare one measurement in two trials."""
CHECKS = ("config", *MEASURED_CHECKS, "items", "frozen")
VERSIONS = dict.fromkeys(CHECKS, 1)
"""Today's version of each parity rule. Whatever could change a status needs a new one."""

WAIVER_ALIASES = {
    "architecture": ("parameters", "trained", "init", "modules", "flops", "backward"),
    "all": MEASURED_CHECKS,
}
