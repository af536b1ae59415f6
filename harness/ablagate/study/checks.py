"""The names of the parity checks. Every observed process imports this, so it imports nothing."""

VERSIONS = {
    "config": 2,
    **dict.fromkeys(("parameters", "trained", "init", "data", "updates", "optimizer"), 2),
    "gradients": 1,
    **dict.fromkeys(("modules", "flops", "backward", "precision"), 2),
    "evaluation": 1,
    "health": 1,
    "tuning": 1,
    "same_files": 1,
    "items": 1,
    "frozen": 2,
}
"""Today's version of each parity rule. Whatever could change a status needs a new one."""
CHECKS = tuple(VERSIONS)
MEASURED_CHECKS = tuple(
    name for name in CHECKS if name not in ("config", "tuning", "same_files", "items", "frozen")
)
"""The checks that rest on what was seen of a trial in torch."""

ASPECTS = {
    "config": ("rounding",),
    "data": ("order", "inputs", "labels", "extra", "on_policy"),
    "updates": ("examples",),
    "optimizer": ("class", "lr", "weight_decay", "momentum", "clipping", "groups", "restarts"),
    "gradients": ("clearing", "edits", "weights", "state"),
    "modules": ("calls", "shapes", "modes"),
    "precision": ("gpu", "versions"),
    "evaluation": ("inputs", "labels"),
    "health": ("finite", "trained", "load", "dropout", "leakage"),
    "tuning": ("budget", "edge"),
}
"""The parts of a check that a waiver may name. Any other setting of an optimizer is one too."""

WAIVER_ALIASES = {
    "architecture": ("parameters", "trained", "init", "modules", "flops", "backward"),
    "all": MEASURED_CHECKS,
}
