"""Checking a test's traffic against its plan, for what is called a sample ratio mismatch."""

import re

import numpy as np
from scipy import special

from pe_agents.ab_tests.reading.rows import name_of
from pe_agents.analysis.tables import printable
from pe_agents.errors import ConfigError, suggestion

_SIGNIFICANCE = 0.001  # The usual level, which is strict because the check is made every day.
_SHARE = re.compile(r"(.+?)[=:]\s*(\d*\.?\d+)\s*%?\s*(?:,|$)")


def mismatch(plan: str | None, arms: list[str], trials: np.ndarray) -> str | None:
    """Why `trials` cannot have come from `plan`, by Pearson's χ², or None if they can."""
    if plan is None:
        return None
    shares = np.ones(len(arms)) if plan == "equal" else _shares(plan, arms)
    shares, total = shares / shares.sum(), max(trials.sum(), 1)
    misfits = (trials - trials.sum() * shares) ** 2 / (total * shares)
    if not special.chdtrc(len(arms) - 1, misfits.sum()) < _SIGNIFICANCE:
        return None
    worst = misfits.argmax()
    return (
        f"{printable(arms[worst])} had {trials[worst] / total:.2%} of the trials, where "
        f"{shares[worst]:.2%} were planned. Chance gives such a split in under {_SIGNIFICANCE:.1%} "
        "of tests, so look for a fault in how users are assigned or counted"
    )


def _shares(plan: str, arms: list[str]) -> np.ndarray:
    pairs = [(name_of(name), float(share)) for name, share in _SHARE.findall(plan)]
    shares = dict(pairs)
    if _SHARE.sub("", plan).strip() or len(shares) < len(pairs) or not all(shares.values()):
        raise ConfigError(
            "--planned_shares must be 'equal', or give each arm one share above 0, as in "
            f"A=90,B=10, not {plan!r}"
        )
    if unknown := [name for name in shares if name not in arms]:
        raise ConfigError(
            f"--planned_shares: there is no arm {unknown[0]!r}{suggestion(unknown[0], arms)}"
        )
    if missing := [name for name in arms if name not in shares]:
        raise ConfigError(f"--planned_shares gives no share for the arm {missing[0]!r}")
    return np.array([shares[name] for name in arms])
