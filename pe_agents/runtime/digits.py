"""Scores as text, whatever their units."""

import math


def significant(value: float, digits: int = 4, sign: str = "") -> str:
    """Such as 0.0007, 21.35 and 19,811: no whole digit is rounded away."""
    if 10 ** (digits - 1) <= abs(value) < math.inf:
        return f"{value:{sign},.0f}"
    return f"{value:{sign},.{digits}g}"
