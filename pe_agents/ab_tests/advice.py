"""What `launch.allocate` prints: each arm's next trials, beside what is known of it."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd

from pe_agents.ab_tests import allocation
from pe_agents.ab_tests.counts import Counts
from pe_agents.ab_tests.estimates import Posterior
from pe_agents.ab_tests.priors import Prior
from pe_agents.ab_tests.reading import OneTest
from pe_agents.analysis import tables


class Advice(NamedTuple):
    policy: str
    arms: pd.DataFrame  # In the file's order.
    notes: list[str]


def advise(
    test: OneTest, remaining: int, batch: int, min_share: float, prior: Prior | None
) -> Advice:
    by_name = sorted(range(len(test.arms)), key=test.arms.__getitem__)  # Ties go by name.
    counts = Counts(*(x[by_name] for x in test.counts))
    allotted, fallback = allocation.decide(counts, remaining, batch, min_share, prior)
    posterior = Posterior.of(counts)
    low, high = posterior.interval()
    arms = pd.DataFrame(
        {
            "arm": [test.arms[i] for i in by_name],
            "allocation": allotted,
            "share": np.divide(allotted, batch),
            "trials": counts.trials,
            "successes": counts.successes,
            "rate": counts.successes / np.where(counts.trials, counts.trials, np.nan),
            "rate_low": low,
            "rate_high": high,
            "probability_best": posterior.probability_best(),
            "expected_loss": posterior.expected_loss(),
        },
        index=by_name,
    ).sort_index()
    notes = [*test.notes, *filter(None, [fallback]), *_cautions(arms)]
    return Advice("thompson" if fallback else "ab_test", arms, notes)


def _cautions(arms: pd.DataFrame) -> list[str]:
    trials, successes = arms["trials"].sum(), arms["successes"].sum()
    is_new = arms["trials"] / max(trials, 1) * successes < 1  # Not one success is due yet.
    if is_new.all() or not is_new.any():
        return []
    return [
        f"{arms['arm'][is_new].iloc[0]!r} has had few trials, so the estimates' flat prior "
        "overstates its chance of being best and the others' loss; the split uses another prior"
    ]


def as_csv(advice: Advice) -> str:
    return tables.csv_text(advice.arms).removesuffix("\n")


def as_json(advice: Advice) -> str:
    arms = advice.arms.astype(object).where(advice.arms.notna(), None).to_dict("records")
    return json.dumps({"policy": advice.policy, "arms": arms, "notes": advice.notes}, indent=2)


def as_table(advice: Advice) -> str:
    # Enough decimals for three digits of the highest rate.
    highest = advice.arms["rate"].max()
    decimals = max(int(-np.log10(highest)), 1) + 1 if highest > 0 else 2

    def percent(x: float) -> str:
        return "–" if np.isnan(x) else f"{x:.{decimals}%}"

    rows = {
        "arm": advice.arms["arm"].map(tables.printable),
        "next batch": advice.arms["allocation"].map("{:,}".format),
        "share": advice.arms["share"].map("{:.1%}".format),
        "trials": advice.arms["trials"].map("{:,}".format),
        "successes": advice.arms["successes"].map("{:,}".format),
        "rate": advice.arms["rate"].map(percent),
        "95% interval": [
            f"{percent(x.rate_low)} to {percent(x.rate_high)}" for x in advice.arms.itertuples()
        ],
        "P(best)": advice.arms["probability_best"].map("{:.1%}".format),
        "expected loss": advice.arms["expected_loss"].map(f"{{:.{decimals + 1}%}}".format),
    }
    return tables.aligned(pd.DataFrame(rows))


FORMATS = {"table": as_table, "csv": as_csv, "json": as_json}
