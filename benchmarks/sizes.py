"""What the bandit benchmarks share: a table with a row for each size of game."""

import re
from collections.abc import Callable, Sequence

import pandas as pd

from pe_agents.analysis import tables
from pe_agents.errors import ConfigError


def print_table(sizes: Sequence[str], row: Callable[[int, int], dict[str, str]]) -> None:
    parsed = []
    for size in sizes:
        if not (numbers := re.fullmatch(r"\s*(\d+)\s*[x×]\s*(\d+)\s*", size)):
            raise ConfigError(f"a size is arms and rounds, such as 10x100, not {size!r}")
        parsed.append((int(numbers[1]), int(numbers[2])))
    rows = {f"{arms} × {rounds}": row(arms, rounds) for arms, rounds in parsed}
    print(tables.markdown(pd.DataFrame(rows).T.rename_axis("Arms × rounds")))
