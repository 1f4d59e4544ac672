"""The answer to "may I use this ensemble?": a grade, the worst defect, and plain sentences."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from eddycast.core.layout import Layout
from eddycast.evaluation.baselines import BASELINES
from eddycast.evaluation.divergence import Divergence, find_divergence
from eddycast.evaluation.leads import Lead, Leads
from eddycast.evaluation.long_time.results import LongTime
from eddycast.evaluation.permutation import TOLERANCES, Effect
from eddycast.evaluation.physics import GROSS, breach
from eddycast.evaluation.skill import Skill
from eddycast.evaluation.structure import Structure
from eddycast.io.timeline import Timeline
from eddycast.metrics.fair_crps import BEATS, LOSES

Grade = Literal["good", "caution", "bad", "unknown"]
GRADES: dict[Grade, str] = {
    "good": "Good to use",
    "caution": "Use with caution",
    "bad": "Do not use",
    "unknown": "Too little data to tell",
}

# A gain on the baseline is ruled out at a ratio surely above the first, or at any above the second.
NO_GAIN, HOPELESS = 0.95, 5.0
# For a good grade, a spread that is off by this factor must be three standard errors off.
RESOLVED_SPREAD = 1.6
LEAST_MEMBERS = LEAST_OUTCOMES = 4
# A forecast has expired once its error is the first share of the flow's own fluctuations, or the
# second if it beats no baseline any more.
EXPIRED, FADED = 0.95, 0.7


@dataclass(frozen=True)
class Finding:
    grade: Grade
    defect: str | None
    sentence: str


@dataclass(frozen=True)
class Verdict:
    evidence: Leads
    long_time: LongTime
    structure: Structure
    reported: Divergence | None
    """`sample` saw this itself."""
    layout: Layout
    is_rollout: bool
    lead_units: str
    trained_share: float
    """The model was trained on the starts of this share of the cases."""

    @cached_property
    def findings(self) -> list[Finding]:
        """The first one decides. One that forbids use comes before any that only cautions."""
        checks = (
            self._diverged,
            self._unphysical,
            self._drifted,
            self._no_skill,
            self._miscalibrated,
            self._unrealistic,
        )
        found = sorted((x for check in checks for x in check()), key=lambda x: x.grade != "bad")
        if not self.long_time.is_judged or self.long_time.failures:
            return found or [self._without_defect()]
        holding = Finding("good", None, self._holding())
        if found or self.trained_share > 0.5:
            return [*(found or [self._without_defect()]), holding]
        is_forecast = self.evidence.leads[0].step < self._judged_until
        return [holding, self._without_defect()] if is_forecast else [holding]

    def as_dict(self, remarks: Sequence[str], warnings: Sequence[str]) -> dict[str, Any]:
        """Return the verdict, ending with `remarks` on the scores and `sample`'s `warnings`."""
        first = self.findings[0]
        sentences = [first.sentence]
        if first.grade == "bad":
            sentences = [f"Do not use this ensemble: i{first.sentence[1:]}"]
        if first.defect != "diverged":
            sentences += [x.sentence for x in self.findings[1:]]
            sentences += [*self._long_time_sentences(), *self._skill_sentences(), *remarks]
        return {
            "grade": first.grade,
            "defect": first.defect,
            "horizon": self._horizon(),
            "expired_at": None if self.expiry is None else self.expiry + 1,
            "statistics_hold": not self.long_time.failures if self.long_time.is_judged else None,
            "sentences": [*sentences, *(f"Sampling warned: {x}." for x in warnings)],
        }

    @cached_property
    def _divergence(self) -> Divergence | None:
        at_leads = find_divergence(self.evidence.ranges, self.layout.names, self.evidence.rounding)
        found = filter(None, [at_leads, self.reported, *self.long_time.divergences])
        return min(found, key=lambda x: x.step, default=None)

    @cached_property
    def expiry(self) -> int | None:
        """From this step on, members no longer follow the reference, however right they are."""
        sizes = self.long_time.fluctuations if self.long_time.is_judged else {}
        leads = self.evidence.leads if sizes else []
        errors = ([x.scores["fields"][name]["rmse"] / sizes[name] for name in sizes] for x in leads)
        shares = [np.mean(x) for x in errors]
        for index, lead in enumerate(leads[:-1]):
            limit = FADED if lead.skill and lead.skill.ratio >= BEATS else EXPIRED
            # One bad day of a forecast that recovers is no expiry.
            if shares[index] >= limit and np.median(shares[index + 1 :]) >= FADED:
                return lead.step
        return None

    @property
    def _judged_until(self) -> float:
        """From this step on, the statistics judge the ensemble in place of its forecast."""
        if self.expiry is None:
            return math.inf
        # In a periodic flow, the errors before the expiry are the same drift of the phase.
        return 0 if self.long_time.is_periodic else self.expiry

    @cached_property
    def _effects(self) -> list[Effect]:
        return [x for x in self.evidence.test.effects() if x.step < self._judged_until]

    @cached_property
    def _skills(self) -> list[tuple[Lead, Skill]]:
        return [(lead, lead.skill) for lead in self.evidence.leads if lead.skill]

    @cached_property
    def _won(self) -> list[tuple[Lead, Skill]]:
        """The ensemble beats every baseline at these lead times, from the first on."""
        end = math.inf if self._divergence is None else self._divergence.step
        lost = [x.ratio >= BEATS or lead.step >= end for lead, x in self._skills]
        return self._skills[: [*lost, True].index(True)]

    def _horizon(self) -> float | None:
        if not (self.is_rollout and self._skills):
            return None
        if not self._won:
            return 0.0
        last = self._won[-1][0]
        return last.step + 1 if last.lead_time is None else last.lead_time

    def _when(self, step: int) -> str:
        time = next((x.lead_time for x in self.evidence.leads if x.step == step), None)
        lead = f" (lead time {duration_text(time, self.lead_units)})" if time else ""
        return f"step {step + 1}{lead}"

    def _at(self, step: int) -> str:
        return f" at {self._when(step)}" if self.is_rollout else ""

    def _diverged(self) -> Iterator[Finding]:
        if found := self._divergence:
            name, (low, high) = found.field, found.usual
            evidence = (
                f"members have no finite values of {name}"
                if not math.isfinite(found.value)
                else f"{name} reaches {found.value:.3g}, and {found.source} stays between "
                f"{low:.3g} and {high:.3g}"
            )
            yield Finding("bad", "diverged", f"It diverged{self._at(found.step)}; {evidence}.")

    def _unphysical(self) -> Iterator[Finding]:
        extremes = np.abs([x.reference for x in self.evidence.ranges]).max(axis=(0, 2))
        sizes = dict(zip(self.layout.names, extremes.tolist(), strict=True))
        shares = [(breach(x, self.layout, sizes), x) for x in self.evidence.constraints]
        share, worst = max(shares, key=lambda x: x[0], default=(0.0, {}))
        if share:
            ours, theirs, name = worst["ensemble"], worst.get("reference", 0.0), worst["of"]
            evidence = {
                "divergence": f"the divergence of {name} reaches {ours:.0%} of its gradient, "
                f"against {theirs:.0%} in the reference",
                "drift": f"the total of {name} drifts by {ours:.0%}",
                "least": f"{name} falls to {ours:.3g}, and must not be negative",
            }[worst["measure"]]
            if share > GROSS:
                yield Finding("bad", "unphysical", f"It breaks the physics, since {evidence}.")
            else:
                sentence = f"The ensemble bends the physics: {evidence}."
                yield Finding("caution", "unphysical", sentence)

    def _drifted(self) -> Iterator[Finding]:
        if not (failures := self.long_time.failures):
            return
        worst, others = failures[0], [x for x in failures if x.statistic != failures[0].statistic]
        several = len(self.long_time.periods) > 1
        evidence = "; ".join(
            x.evidence + (f" in case {x.case}" if several and x.case is not None else "")
            for x in (worst, *others[:1])
        )
        sentence = f"Its statistics over {self._averaged_steps} are wrong: {evidence}."
        never_of_use = self.expiry == self.evidence.leads[0].step
        yield Finding(
            "bad" if worst.is_gross or never_of_use else "caution", worst.defect, sentence
        )

    @property
    def _averaged_steps(self) -> str:
        first, last = self.long_time.periods[0].steps[[0, -1]] + 1
        return f"steps {first} to {last}"

    def _holding(self) -> str:
        hold = f"statistics hold over {self._averaged_steps}"
        if self.expiry is None:
            return f"Its {hold}."
        state = "out of phase with" if self.long_time.is_periodic else "no longer in step with"
        return (
            f"Its forecast has expired at {self._when(self.expiry)}, and its {hold}: "
            f"the flow is right, but {state} the reference."
        )

    def _long_time_sentences(self) -> Iterator[str]:
        if self.long_time.periods and not self.long_time.is_judged:
            yield (
                "The reference drifts, or is short beside its slowest changes, so its long-time "
                "statistics cannot vouch for the ensemble."
            )
        elif self.expiry is not None and self.long_time.failures:
            yield f"Its forecast has expired at {self._when(self.expiry)}."
        before = (x for x in self.evidence.leads if x.step < (self.expiry or 0))
        if ratios := [y for x in before if (y := x.scores["mean"]["spread_skill"]) is not None]:
            ratio = f"{np.median(ratios):.2f} times the error of its mean"
            yield f"Before the forecast expires, its spread is typically {ratio}."

    def _no_skill(self) -> Iterator[Finding]:
        # An ensemble that is known to be flawed gets no benefit of the doubt.
        flawed = {effect.step for effect in self._effects}

        def fails(lead: Lead, skill: Skill) -> bool:
            sure = skill.low > (NO_GAIN if skill.beatable else 1) or lead.step in flawed
            return skill.ratio >= (BEATS if skill.beatable else LOSES) and sure

        def is_worse(lead: Lead, skill: Skill) -> bool:
            sure = skill.worst_low > 1 or (lead.step in flawed and skill.worst_ratio > LOSES**4)
            return skill.worst_ratio >= LOSES and sure

        skills = [(lead, x) for lead, x in self._skills if lead.step < self._judged_until]
        ratios = [skill.ratio for _, skill in skills]
        failed = [x for x in skills if fails(*x) or min(ratios) >= HOPELESS]
        # One lucky lead time among many does not save a forecast that fails at the first.
        if failed and not self._won and sum(x < BEATS for x in ratios) <= len(ratios) // 10:
            lead, skill = failed[0]
            evidence = f"{skill.ratio:.2f} times the CRPS{self._at(lead.step)}"
            sentence = f"It is no better than {BASELINES[skill.baseline]}, with {evidence}."
            yield Finding("bad", "no_skill", sentence)
        elif worse := [x for x in skills if is_worse(*x)]:
            lead, skill = max(worse, key=lambda x: x[1].worst_ratio)
            where = f" in {skill.worst_field}" if len(self.layout.names) > 1 else ""
            evidence = f"it has {skill.worst_ratio:.2f} times the CRPS{where}{self._at(lead.step)}"
            claim = f"In part the ensemble is worse than {BASELINES[skill.baseline]}"
            yield Finding("caution", "no_skill", f"{claim}: {evidence}.")

    def _miscalibrated(self) -> Iterator[Finding]:
        outcomes = self.evidence.test.outcomes
        causes = [x for x in self._effects if not _is_explained(x, self._effects, outcomes)]
        if not causes:
            return
        worst = max(causes, key=lambda effect: effect.severity)
        only = all(x.statistic == "roughness" or x.severity < worst.severity / 2 for x in causes)
        defect, claim, evidence = _describe(worst, outcomes, only)
        alone = len(self.layout.names) == 1 or len(worst.fields) > 1
        where = "" if alone else f"in {worst.fields[0]}, "
        sentence = f"The ensemble is {claim}: {where}{evidence}{self._at(worst.step)}."
        yield Finding("caution", defect, sentence)

    def _unrealistic(self) -> Iterator[Finding]:
        step = self.structure.step
        if step < self._judged_until and (found := self.structure.evidence()):
            sentence = (
                f"Its members do not look like the flow{self._at(step)}: {'; '.join(found[:2])}."
            )
            yield Finding("caution", "unrealistic", sentence)

    def _without_defect(self) -> Finding:
        test, first = self.evidence.test, self.evidence.leads[0]
        skill, cases = first.skill, first.independent
        counted = f"{cases} independent case{'s' * (cases > 1)}"
        if skill and skill.ratio >= (BEATS if skill.beatable else LOSES):
            claim = f"No gain on {BASELINES[skill.baseline]} is seen{self._at(first.step)}"
            sentence = f"{claim}, but chance could hide one in {counted}; score more cases."
            return Finding("unknown", None, sentence)
        if test.members < LEAST_MEMBERS:
            members = f"{test.members} members are" if test.members > 1 else "1 member is"
            reason = f"{members} too few to tell"
        elif self.trained_share > 0.5:
            reason = "the model was trained on its starts, so score it on others"
        elif (
            cases * test.outcomes < LEAST_OUTCOMES
            or 3 * (test.spread_error or 0) > math.log(RESOLVED_SPREAD)
            or (skill and skill.beatable and test.outcomes == 1 and not skill.high < 1)
        ):
            reason = f"one could hide in {counted}; score more cases or reference members"
        else:
            sentence = "The ensemble shows no defect in its mean, spread or structure."
            return Finding("good", None, sentence)
        return Finding("unknown", None, f"The ensemble shows no defect, but {reason}.")

    def _skill_sentences(self) -> Iterator[str]:
        if not self._skills:
            yield "No simple forecast could be scored beside it; give training data as climatology."
            return
        (first, skill), last = self._skills[0], self._skills[-1]
        if not self.is_rollout:
            ratio = f"Its CRPS is {skill.ratio:.2f} times that of the best simple forecast"
            yield f"{ratio}, {BASELINES[skill.baseline]}."
            return
        if self._won:
            end = "every lead time, up to" if self._won[-1] is last else "lead times up to"
            yield f"It beats every baseline at {end} {self._when(self._won[-1][0].step)}."
        ends = [(first, skill), last] if last[0] is not first else [last]
        ratios = (f"{x.ratio:.2f} at step {y.step + 1} ({BASELINES[x.baseline]})" for y, x in ends)
        yield f"Its CRPS over the best baseline's is {' and '.join(ratios)}."


def duration_text(time: float, units: str) -> str:
    """Write a time in whole days, hours or minutes if its `units` are known and allow that."""
    clock = Timeline(np.array([time]), {"units": units})
    for name, seconds in (("day", 86400), ("hour", 3600), ("minute", 60)):
        count = round(time * clock.unit / seconds)
        is_whole = math.isclose(count * seconds / clock.unit, time, rel_tol=1e-6)
        if clock.units == "seconds" and is_whole:
            return f"{count} {name}{'s' * (count != 1)}"
    return f"{time:g} {units}".rstrip()


def _is_explained(effect: Effect, effects: Sequence[Effect], outcomes: int) -> bool:
    """Tell whether another effect in the same field and lead time would cause this one."""
    sizes = {
        x.statistic: x.size
        for x in effects
        if x.step == effect.step and set(x.fields) & set(effect.fields)
    }
    blurred = sizes.get("roughness", 0) < 0
    bias = max(abs(sizes.get("offset", 0)), sizes.get("pattern", 0))
    if effect.statistic == "pattern":
        return blurred or 2 * sizes.get("offset", 0) ** 2 > effect.size**2
    if effect.statistic == "correlation":
        return "roughness" in sizes
    if effect.statistic == "offset":
        return False
    # Against one outcome, a bias adds to the error, and makes that smoother than the members.
    swollen = -math.log(max(1 - bias**2, 1e-9)) if outcomes == 1 else 0.0
    if effect.statistic == "spread":
        rest = effect.size + swollen / 2
        return effect.size < 0 and (blurred or rest > -TOLERANCES["spread"] or bias > 0.9)
    return effect.size > 0 and (effect.size - swollen < TOLERANCES["roughness"] or bias > 0.9)


def _describe(effect: Effect, outcomes: int, only: bool) -> tuple[str, str, str]:
    """Return the defect's name, a claim and its evidence. With `only`, no other kind comes near."""
    ratio, size = math.exp(min(effect.size, 50)), effect.size
    match effect.statistic:
        case "offset":
            side = "high" if size > 0 else "low"
            return "biased", "biased", f"it is {abs(effect.offset):.2g} too {side} on average"
        case "pattern":
            scale = "the reference's spread" if outcomes > 1 else "its whole error"
            return "biased", "biased", f"its mean is off by {size:.2f} times {scale}"
        case "spread":
            kind = "narrow" if size < 0 else "wide"
            against = "the reference's" if outcomes > 1 else "the error of its mean"
            return kind, f"too {kind}", f"its spread is {ratio:.2f} times {against}"
        case "roughness":
            varies = f"its members vary {ratio:.2g} times as much from cell to cell as they should"
            rough = "right at each point but wrong as a field" if only else "too rough"
            return ("blurred", "blurred", varies) if size < 0 else ("rough", rough, varies)
    evidence = f"the correlation of {' and '.join(effect.fields)} is off by {abs(size):.2f}"
    return "unrealistic", "wrong in how its fields vary together", evidence
