"""Past tests, as the totals that a prior is fitted to and that a backtest replays."""

from collections.abc import Mapping
from typing import NamedTuple

from pe_agents.ab_tests import model
from pe_agents.ab_tests.counts import Counts
from pe_agents.ab_tests.observations import Observations
from pe_agents.errors import ConfigError


class PastTest(NamedTuple):
    name: str
    counts: Counts  # Fewer than its budget, where its arms did not always run side by side.
    budget: int


def usable(tests: Mapping[str, Observations], steady: bool) -> tuple[list[PastTest], list[str]]:
    """The tests that offer a fair choice, without their untried arms, and notes on the rest."""
    kept, notes, unequal = [], [], []
    for name, test in tests.items():
        counts = model.as_totals(test)
        tried = counts.trials > 0
        if test.needs_steady_rates() and not steady:
            unequal.append(name)
        elif tried.sum() < 2:
            notes.append(f"test {name!r} has fewer than two tried arms, and was left out")
        else:
            if not tried.all():
                notes.append(f"test {name!r} has arms without trials, which were left out")
            kept.append(PastTest(name, Counts(*(x[tried] for x in counts)), test.trials.sum()))
    if unequal:
        note = (
            f"{len(unequal):,} of {len(tests):,} tests, such as {unequal[0]!r}, are totals from "
            "unequal traffic: give their counts by date, or pass --steady if their rates or "
            "splits never changed"
        )
        if len(unequal) > len(kept):
            raise ConfigError(note)
        notes.insert(0, f"{note}. They were left out")
    return kept, notes
