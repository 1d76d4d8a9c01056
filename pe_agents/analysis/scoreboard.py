"""Policies' scores on the same games, as a table for the terminal."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pe_agents.analysis import statistics
from pe_agents.runtime.digits import significant

_ROUNDING = 1e-6  # Of a mean. Equal float32 scores may differ by this.


def render(results: Mapping[str, Mapping[str, np.ndarray]]) -> str:
    """`results` holds each policy's scores by episode; others are compared with the first."""
    reference, reference_scores = next(iter(results.items()))
    rows, cuts = {}, []
    for policy, scores in results.items():
        rows[policy] = {
            name: _with_interval(x) for name, x in scores.items() if name != "truncated"
        }
        if policy != reference:
            difference = scores["return"] - reference_scores["return"]
            rows[policy][f"return vs {reference}"] = _with_interval(difference, sign="+")
        if cut := int(np.sum(scores.get("truncated", 0))):
            cuts.append(f"{cut:,} for {policy}")
    table = pd.DataFrame.from_dict(rows, orient="index").to_string(na_rep="")
    lines = [
        table,
        "",
        f"Means of {len(reference_scores['return']):,} episodes, with 95% intervals.",
    ]
    if cuts:
        lines.append(f"Episodes cut by a time limit: {', '.join(cuts)}.")
    return "\n".join(lines)


def _with_interval(values: np.ndarray, sign: str = "") -> str:
    mean = statistics.mean(values)
    varies = mean.error > _ROUNDING * abs(mean.value)
    return significant(mean.value, sign=sign) + (
        f" ± {significant(mean.error, 2)}" if varies else ""
    )
