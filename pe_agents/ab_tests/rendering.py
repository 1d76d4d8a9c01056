"""Advice as a table, CSV or JSON."""

import json

import numpy as np
import pandas as pd

from pe_agents.ab_tests.advice import Advice
from pe_agents.analysis import tables


def as_csv(advice: Advice) -> str:
    return tables.csv_text(_records(advice)).removesuffix("\n")


def as_json(advice: Advice) -> str:
    records = _records(advice)
    arms = records.astype(object).where(records.notna(), None).to_dict("records")
    found = {"policy": advice.policy, "arms": arms, "decision": advice.decision._asdict()}
    return json.dumps(found | {"columns": advice.test.columns, "notes": advice.notes}, indent=2)


def as_table(advice: Advice) -> str:
    """With the verdict, if one was asked for."""
    is_asked = advice.decision.stop is not None or advice.policy is None
    return tables.aligned(cells(advice)) + f"\n\n{verdict(advice)}" * is_asked


def verdict(advice: Advice) -> str:
    arm, loss, max_loss, stop, withheld = advice.decision
    if arm is None or loss is None:
        return f"{'Go on' if 'rate' in advice.arms else 'No verdict'}: {withheld}."
    arm, cost = tables.printable(arm), f"an expected loss of {figure(advice, loss, 1)}"
    if max_loss is None:
        return f"{arm} leads, with {cost}. Whether to stop depends on --max_loss."
    limit = (
        f"the limit of {max_loss:g}" if advice.has_amounts else f"the limit of {100 * max_loss:g}%"
    )
    if stop:
        return f"Stop, and choose {arm}: it has {cost}, within {limit}."
    return f"Go on: {arm} leads, but has {cost}, above {limit}."


def cells(advice: Advice) -> pd.DataFrame:
    arms = advice.arms
    columns = {"arm": arms["arm"].map(tables.printable)}
    if "allocation" in arms:
        columns["next batch"] = arms["allocation"].map("{:,}".format)
        columns["share"] = arms["share"].map("{:.1%}".format)
    columns["trials"] = arms["trials"].map("{:,}".format)
    columns["non-zero" if advice.has_amounts else "successes"] = arms["successes"].map(
        "{:,}".format
    )
    if advice.has_amounts:
        columns["amount"] = arms["amount"].map("{:,.2f}".format)
    if "rate" not in arms:  # The split is at fault, so nothing is compared.
        return pd.DataFrame(columns)
    rate, low, high = (
        arms[x].map(lambda x: figure(advice, x)) for x in ("rate", "rate_low", "rate_high")
    )
    interval = (low + " to " + high).where(arms["rate"].notna(), "–")
    columns |= {"mean" if advice.has_amounts else "rate": rate, "95% interval": interval}
    if "lift" in arms:
        lift, low, high = (arms[x].map("{:+.1%}".format) for x in ("lift", "lift_low", "lift_high"))
        lifts = (lift + " (" + low + " to " + high + ")").where(arms["lift"].notna(), "–")
        columns["lift (95%)"] = lifts.where(arms["arm"] != advice.control, "control")
    columns["P(best)"] = arms["probability_best"].map("{:.1%}".format)
    columns["expected loss"] = arms["expected_loss"].map(lambda x: figure(advice, x, 1))
    return pd.DataFrame(columns)


def figure(advice: Advice, x: float, more_decimals: int = 0) -> str:
    """A rate or a mean, with enough decimals for three digits of the highest."""
    if not np.isfinite(x):
        return "–"
    scale, unit = (1, "") if advice.has_amounts else (100, "%")
    decimals = max(2 - int(np.floor(np.log10(scale * advice.arms["rate"].max()))), 2)
    return f"{scale * x:,.{decimals + more_decimals}f}{unit}"


def _records(advice: Advice) -> pd.DataFrame:
    arms = advice.arms.replace(np.inf, np.nan)
    if advice.has_amounts:
        return arms.rename(
            columns=lambda x: x.replace("rate", "mean").replace("successes", "non_zero")
        )
    return arms


FORMATS = {"table": as_table, "csv": as_csv, "json": as_json}
