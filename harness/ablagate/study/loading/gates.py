"""Gates, validity checks and diagnostics as written, to their resolved forms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from ablagate.study.language.expression import Claim, Number, Term, terms
from ablagate.study.language.parser import parse_amount, parse_claim
from ablagate.study.loading import schema
from ablagate.study.loading.document import Document, KeyPath, choices
from ablagate.study.loading.values import where_of
from ablagate.study.plan import Arm, Gate, Metric, Stage
from ablagate.study.reads import left_to_chance

DEFAULT_CONFIDENCE = Fraction(95, 100)

_Spec = schema.GateSpec | schema.DiagnosticSpec


@dataclass(frozen=True)
class GateBuilder:
    doc: Document
    study: schema.StudySpec
    arms: Mapping[str, Arm]
    metrics: Mapping[str, Metric]

    def stages(self) -> tuple[Stage, ...]:
        """A study without gates has no stages, and only `pilot` takes it."""
        gates, stages, claims = self.study.gates, self.study.stages, self.study.claims
        if (
            len(kinds := [key for key in ("gates", "stages", "claims") if getattr(self.study, key)])
            > 1
        ):
            message = "A study has either `gates`, `stages` or `claims`, which `ablate` writes."
            raise self.doc.error((kinds[0],), message, "Keep one of them.")
        if claims:
            return tuple(Stage(name, tuple(self._of_claim(claims, name))) for name in claims)
        if not stages:
            return (Stage(None, self.section(("gates",), gates)),) if gates else ()
        seen: dict[str, str] = {}
        for stage, name in ((each, name) for each in stages for name in stages[each]):
            if seen.setdefault(name, stage) != stage:
                message = f"Stage `{seen[name]}` also has a gate `{name}`."
                raise self.doc.error(("stages", stage, name), message, "Rename one of them.")
        return tuple(Stage(name, self.section(("stages", name), stages[name])) for name in stages)

    def _of_claim(self, claims: Mapping[str, Mapping[str, _Spec]], claim: str) -> Iterator[Gate]:
        """Gates are told apart by name, so one that recurs takes its claim's too."""
        for name, spec in claims[claim].items():
            place = ("claims", claim, name) if name else ("claims", claim)
            gate = self._gate(("ablate",) if self._ablated(claim) else place, spec)
            recurs = name in claims or sum(name in each for each in claims.values()) > 1
            yield replace(gate, name=f"{claim}/{name}" if name and recurs else name or claim)

    def _ablated(self, claim: str) -> bool:
        return self.study.ablate is not None and claim in self.study.ablate.remove

    def section(self, path: KeyPath, specs: Mapping[str, _Spec]) -> tuple[Gate, ...]:
        return tuple(self._gate((*path, name), spec) for name, spec in specs.items())

    def _gate(self, path: KeyPath, spec: _Spec) -> Gate:
        doc, name = self.doc, str(path[-1])
        claim = self._claim(path, spec)
        if spec.at_least and not spec.each:
            fix = "Add `each` with the label to group by, or `seed`."
            raise doc.error((*path, "at_least"), "`at_least` counts the groups of `each`.", fix)
        gate = Gate(name, claim, tuple(spec.each), spec.at_least, where_of(spec.where))
        confidence = spec.confidence
        if confidence is None and path[0] != "validity" and left_to_chance(gate, self.metrics):
            confidence = self.study.confidence or DEFAULT_CONFIDENCE
        gate = replace(gate, confidence=None if confidence == "none" else confidence)
        bounded = gate.confidence or not claim.comparisons
        gate = replace(
            gate,
            over=spec.over or (self.study.over if bounded else None),
            worthwhile=self._worthwhile((*path, "worthwhile"), spec, gate),
            at=doc.at(*path),
        )
        arms = [self.arms[arm] for arm in gate.arms if self.arms[arm].seeds[1:]]
        if self.study.paired and len({(arm.seeds, arm.sequential) for arm in arms}) > 1:
            fix = "Give them the same seeds, or set `paired: false`. A yardstick may have just one."
            raise doc.error(path, f"`{name}` compares arms that run at different seeds.", fix)
        if not self.study.paired and "seed" in gate.each and arms[1:]:
            message = f"`{name}` compares arms seed by seed, but the study has `paired: false`."
            raise doc.error((*path, "each"), message, "Remove one of the two.")
        return gate

    def _claim(self, path: KeyPath, spec: _Spec) -> Claim:
        doc, name = self.doc, path[-1]
        value = spec.value if isinstance(spec, schema.DiagnosticSpec) else None
        text = spec.require or value
        if text is None or (spec.require and value):
            raise doc.error(path, f"`{name}` needs either `value` or `require`.", "Give it one.")
        claim = doc.parsed((*path, "value" if value else "require"), parse_claim, text)
        if not claim.comparisons and isinstance(spec, schema.GateSpec):
            fix = "Add a threshold, such as `>= 2pp`, or move it to `diagnostics`."
            raise doc.error(path, f"`{name}` compares nothing.", fix)
        if not terms(claim):
            message = f"`{name}` reads no arm, so no result could change it."
            raise doc.error(path, message, "Compare an `arm.metric` with something.")
        for term in terms(claim):
            _check_term(doc, path, term, self.arms)
        return claim

    def _worthwhile(self, path: KeyPath, spec: _Spec, gate: Gate) -> Number | None:
        if spec.worthwhile is None:
            return None
        if len(gate.claim.comparisons) != 1 or "==" in gate.claim.comparisons:
            message = "`worthwhile` needs a gate with one threshold and a side that passes."
            raise self.doc.error(path, message, "Remove it, or write a gate for each edge.")
        if not gate.confidence:
            message = f"`worthwhile` is ruled out by a bound, and no bound decides `{gate.name}`."
            raise self.doc.error(path, message, "Remove it, or give the gate a `confidence`.")
        amount = self.doc.parsed(path, parse_amount, spec.worthwhile)
        return amount if amount.value else None


def _check_term(doc: Document, path: KeyPath, term: Term, arms: Mapping[str, Arm]) -> None:
    if term.arm not in arms:
        raise doc.error(path, f"There is no arm `{term.arm}`.", choices(term.arm, arms, "arms"))
    arm = arms[term.arm]
    fixed = dict(arm.split(term.at)[0])
    for key, values in arm.sweep.items():
        if key in fixed and fixed[key] not in values:
            message = f"`{arm.name}` does not sweep {key}={fixed[key]!r}."
            raise doc.error(path, message, f"Its values are {list(values[:20])}.")
        if key not in fixed and not arm.select:
            fix = f"Name a point, as in {arm.name}({key}={values[0]}), or give the arm a `select`."
            raise doc.error(path, f"`{term}` does not say at which `{key}`.", fix)
