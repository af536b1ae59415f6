"""What a study asks of parity."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from ablagate.study.checks import WAIVER_ALIASES


@dataclass(frozen=True)
class ParityGroup:
    """Arms that must match, seed by seed. It may hold fewer than two, for its waivers' sake."""

    arms: tuple[str, ...]
    tolerance: Mapping[str, Fraction] = field(default_factory=dict)
    """Check to the relative difference allowed."""
    waive: Mapping[str, str] = field(default_factory=dict)
    """As written: a check, an alias or `duration`, to its reason."""
    trace_all: bool = False
    same_files: tuple[str, ...] = ()
    """Files, folders or globs that no arm's commit or patch may change."""

    def waives_all(self, rules: Mapping[str, int]) -> bool:
        return all(self.waiver(check) for check in WAIVER_ALIASES["all"] if check in rules)

    def waiver(self, check: str, aspect: str = "") -> str | None:
        """The reason for which `check`, or that aspect of it, is waived."""
        aliases = (alias for alias, checks in WAIVER_ALIASES.items() if check in checks)
        # Another architecture is no reason for the wrong mode.
        aliases = (alias for alias in aliases if (alias, aspect) != ("architecture", "modes"))
        names = (f"{check}.{aspect}", check, *aliases)
        return next((self.waive[name] for name in names if name in self.waive), None)


def shared_sweeps(sweeps: Iterable[Mapping[str, Sequence[object]]]) -> dict[str, object]:
    """Each key that several arms sweep over a common value, to the one that most of them have."""
    counts = Counter(
        (key, value) for sweep in sweeps for key in sweep for value in dict.fromkeys(sweep[key])
    )
    return {key: value for (key, value), arms in reversed(counts.most_common()) if arms > 1}
