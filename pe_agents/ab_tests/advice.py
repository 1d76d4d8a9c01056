"""What is known of a test, whether to stop it, and if not its next batch."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd

from pe_agents.ab_tests import allocation, estimation, reading
from pe_agents.ab_tests.priors import Prior
from pe_agents.errors import ConfigError, require_number, suggestion

_STEADY = "totals assume that rates are steady: if they may drift, give daily counts"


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
    prior: Prior | None = None


class Decision(NamedTuple):
    arm: str  # The one with the least expected loss.
    expected_loss: float
    max_loss: float | None
    stop: bool | None  # None without a `max_loss`.


class Advice(NamedTuple):
    policy: str | None
    arms: pd.DataFrame  # In the file's order.
    decision: Decision
    notes: list[str]
    test: reading.OneTest
    question: Question


def advise(test: reading.OneTest, question: Question) -> Advice:
    by_name = sorted(range(len(test.arms)), key=test.arms.__getitem__)  # Ties go by name.
    names, counts = [test.arms[i] for i in by_name], test.counts.of_arms(by_name)
    control, settled = _control(question.control, names), counts.settled(question.pending)
    columns, policy, notes = {"arm": names}, None, [reading.columns_note(test.columns), *test.notes]
    if question.remaining is not None and question.batch is not None:
        floors = allocation.Floors(question.min_share, control, question.control_share)
        allotted, policy, caution = allocation.decide(
            settled, question.remaining, question.batch, floors, question.prior
        )
        columns |= {"allocation": allotted, "share": np.divide(allotted, question.batch)}  # type: ignore[dict-item]
        notes += filter(None, [caution])
    known = estimation.estimate(*counts, control=control, pending=question.pending)
    facts = {name: x for name, x in vars(known).items() if x is not None}
    arms = pd.DataFrame(columns | settled.totals()._asdict() | facts, index=by_name)

    if question.pending:
        first = test.periods[-question.pending :][0]
        notes.append(f"the periods from {first} on are pending, and were left out")
    if not counts.has_periods:
        notes += [*_cautions(arms), _STEADY]
    return Advice(
        policy, arms.sort_index(), _decision(arms, question.max_loss), notes, test, question
    )


def _control(name: str | None, arms: list[str]) -> int | None:
    if name is not None and name not in arms:
        raise ConfigError(f"there is no arm {name!r} to be the control{suggestion(name, arms)}")
    return None if name is None else arms.index(name)


def _decision(arms: pd.DataFrame, max_loss: float | None) -> Decision:
    best = arms.loc[arms["expected_loss"].idxmin()]
    if max_loss is None:
        return Decision(best["arm"], best["expected_loss"], None, None)
    require_number("max_loss", max_loss, high=1)
    # One arm, or a broken tracker, leaves nothing to lose either.
    has_evidence = (arms["trials"] > 0).sum() > 1 and arms["successes"].any()
    stop = bool(has_evidence and best["expected_loss"] <= max_loss)
    return Decision(best["arm"], best["expected_loss"], max_loss, stop)


def _cautions(arms: pd.DataFrame) -> list[str]:
    trials, successes = arms["trials"].sum(), arms["successes"].sum()
    is_new = arms["trials"] / max(trials, 1) * successes < 1  # Not one success is due yet.
    if is_new.all() or not is_new.any():
        return []
    return [
        f"{arms['arm'][is_new].iloc[0]!r} has had few trials, so the estimates' flat prior "
        "overstates its chance of being best and the others' loss; the split uses another prior"
    ]
