"""Advice as a table, CSV or JSON."""

import json

import numpy as np
import pandas as pd

from pe_agents.ab_tests.advice import Advice
from pe_agents.analysis import tables


def as_csv(advice: Advice) -> str:
    return tables.csv_text(advice.arms).removesuffix("\n")


def as_json(advice: Advice) -> str:
    arms = advice.arms.astype(object).where(advice.arms.notna(), None).to_dict("records")
    found = {"policy": advice.policy, "arms": arms, "decision": advice.decision._asdict()}
    return json.dumps(found | {"columns": advice.test.columns, "notes": advice.notes}, indent=2)


def as_table(advice: Advice) -> str:
    """With the verdict, if one was asked for."""
    is_asked = advice.decision.stop is not None or advice.policy is None
    return tables.aligned(cells(advice)) + f"\n\n{verdict(advice)}" * is_asked


def verdict(advice: Advice) -> str:
    arm, loss, max_loss, stop = advice.decision
    arm, cost = tables.printable(arm), f"an expected loss of {_percent(advice, loss, 1)}"
    if max_loss is None:
        return f"{arm} leads, with {cost}. Whether to stop depends on --max_loss."
    limit = f"the limit of {100 * max_loss:g}%"
    if stop:
        return f"Stop, and choose {arm}: it has {cost}, within {limit}."
    if loss <= max_loss:
        return "Go on: a decision needs two arms with trials, and at least one success."
    return f"Go on: {arm} leads, but has {cost}, above {limit}."


def cells(advice: Advice) -> pd.DataFrame:
    arms = advice.arms
    columns = {"arm": arms["arm"].map(tables.printable)}
    if "allocation" in arms:
        columns["next batch"] = arms["allocation"].map("{:,}".format)
        columns["share"] = arms["share"].map("{:.1%}".format)
    columns |= {name: arms[name].map("{:,}".format) for name in ("trials", "successes")}
    rate, low, high = (
        arms[x].map(lambda x: _percent(advice, x)) for x in ("rate", "rate_low", "rate_high")
    )
    columns |= {"rate": rate, "95% interval": low + " to " + high}
    if "lift" in arms:
        lift, low, high = (arms[x].map("{:+.1%}".format) for x in ("lift", "lift_low", "lift_high"))
        lifts = lift + " (" + low + " to " + high + ")"
        columns["lift (95%)"] = lifts.where(arms["arm"] != advice.question.control, "control")
    columns["P(best)"] = arms["probability_best"].map("{:.1%}".format)
    columns["expected loss"] = arms["expected_loss"].map(lambda x: _percent(advice, x, 1))
    return pd.DataFrame(columns)


def _percent(advice: Advice, x: float, more_decimals: int = 0) -> str:
    """With enough decimals for three digits of the highest rate."""
    highest = advice.arms["rate"].max()
    decimals = max(int(-np.log10(highest)), 1) + 1 if highest > 0 else 2
    return "–" if np.isnan(x) else f"{x:.{decimals + more_decimals}%}"


FORMATS = {"table": as_table, "csv": as_csv, "json": as_json}
