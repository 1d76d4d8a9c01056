"""What is known of a test, whether to stop it, and if not its next batch."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd

from pe_agents.ab_tests import allocation, estimation, planned, reading
from pe_agents.ab_tests.observations import ENOUGH_EVENTS, ENOUGH_TRIALS, Observations
from pe_agents.ab_tests.priors import Prior
from pe_agents.annotations import Amount, Share, require
from pe_agents.errors import ConfigError, suggestion

_ENOUGH = f"{ENOUGH_TRIALS} trials, and enough for {ENOUGH_EVENTS} of the rarer outcome"
_OFF_PLAN = "the next batch does not follow --planned_shares, so drop that flag once it has run"


@dataclasses.dataclass(frozen=True)
class Question:
    """`launch.allocate`'s flags. Without `remaining` and `batch`, nothing is allocated."""

    remaining: int | None = None
    batch: int | None = None
    min_share: float = 0
    control: str | None = None
    control_share: float = 0
    pending: int = 0
    max_loss: float | None = None
    steady: bool = False
    lower_is_better: bool = False
    planned_shares: str | None = None
    prior: Prior | None = None


class Decision(NamedTuple):
    arm: str | None  # The one with the least expected loss. None if the verdict is withheld.
    expected_loss: float | None
    max_loss: float | None
    stop: bool | None  # None without a `max_loss`.
    withheld: str | None = None  # Why no arm can be named.


class Advice(NamedTuple):
    policy: str | None
    arms: pd.DataFrame  # In the file's order.
    decision: Decision
    caveats: list[str]  # All that qualifies the decision.
    control: str | None
    test: reading.OneTest
    question: Question

    @property
    def notes(self) -> list[str]:
        return [reading.columns_note(self.test.columns), *self.caveats]

    @property
    def has_amounts(self) -> bool:
        return self.test.seen.amounts is not None


def advise(test: reading.OneTest, question: Question) -> Advice:
    by_name = sorted(range(len(test.arms)), key=test.arms.__getitem__)  # Ties go by name.
    names, whole_test = [test.arms[i] for i in by_name], test.seen.of_arms(by_name)
    control, seen = _control(question.control, names), whole_test.settled(question.pending)
    floors = allocation.Floors(question.min_share, control, question.control_share)
    if question.max_loss is not None:
        require("max_loss", question.max_loss, Share if seen.amounts is None else Amount)

    columns, policy, caveats = seen.totals()._asdict(), None, _caveats(test, question, names, seen)
    if seen.amounts is not None:
        columns["amount"] = seen.amounts[0].sum(axis=0)
    withheld = planned.mismatch(question.planned_shares, names, whole_test.totals().trials)
    if not withheld:
        seen.require_comparable(question.steady, by_flags=True)
        known = estimation.summarise(seen, control, question.lower_is_better)
        columns |= {name: x for name, x in vars(known).items() if x is not None}
        if question.remaining is not None and question.batch is not None:
            sizes = question.remaining, question.batch
            allotted, policy, caution = allocation.decide(
                seen, *sizes, floors, question.prior, question.lower_is_better
            )
            columns = {"allocation": allotted, "share": allotted / np.sum(allotted)} | columns
            caveats += filter(None, [caution, question.planned_shares and _OFF_PLAN])
        if (seen.evidence() == 1).sum() < 2:
            withheld = f"two arms must each have had {_ENOUGH}"
    arms = pd.DataFrame({"arm": names} | columns, index=by_name)
    decision = _decision(arms, question.max_loss, withheld)
    control_name = None if control is None else names[control]
    return Advice(
        policy, arms.sort_index(), decision, caveats + test.notes, control_name, test, question
    )


def _control(name: str | None, arms: list[str]) -> int | None:
    if name is None:
        return None
    if (name := reading.rows.name_of(name)) not in arms:
        raise ConfigError(f"there is no arm {name!r} to be the control{suggestion(name, arms)}")
    return arms.index(name)


def _decision(arms: pd.DataFrame, max_loss: float | None, withheld: str | None) -> Decision:
    if withheld:
        return Decision(None, None, max_loss, None if max_loss is None else False, withheld)
    arm, loss = arms.loc[arms["expected_loss"].idxmin(), ["arm", "expected_loss"]]
    return Decision(arm, loss, max_loss, None if max_loss is None else bool(loss < max_loss))


def _caveats(
    test: reading.OneTest, question: Question, names: list[str], seen: Observations
) -> list[str]:
    found, is_ready = [], seen.evidence() == 1
    if is_ready.any() and (new := np.compress(~is_ready, names).tolist()):
        more = f" and {len(new) - 1:,} more" if new[1:] else ""
        found.append(
            f"{new[0]!r}{more} had too few trials to be chosen, and may yet be the best, which "
            "delays a stop: give it traffic, or remove its rows"
        )
    if question.pending:
        first = test.periods[-question.pending :][0]
        found.append(f"the periods from {first} on are pending, and were left out")
    if question.steady and seen.needs_steady_rates():
        found.append(
            "traffic was unequal, so all this holds only if the rates or the split never changed"
        )
    return found
