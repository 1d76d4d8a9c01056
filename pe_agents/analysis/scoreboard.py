"""Policies' scores on the same games, as a table for the terminal."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pe_agents.analysis import statistics


def render(results: Mapping[str, Mapping[str, np.ndarray]]) -> str:
    """`results` holds each policy's scores by episode; others are compared with the first."""
    reference, reference_scores = next(iter(results.items()))
    rows = {}
    for policy, scores in results.items():
        rows[policy] = {name: _with_interval(values) for name, values in scores.items()}
        if policy != reference:
            difference = scores["return"] - reference_scores["return"]
            rows[policy][f"return vs {reference}"] = _with_interval(difference, sign="+")
    table = pd.DataFrame.from_dict(rows, orient="index").to_string(na_rep="")
    return f"{table}\n\nMeans of {len(reference_scores['return']):,} episodes, with 95% intervals."


def _with_interval(values: np.ndarray, sign: str = "") -> str:
    mean = statistics.mean(values)
    return f"{mean.value:{sign}.2f}" + (f" ± {mean.error:.2f}" if mean.error > 1e-6 else "")
