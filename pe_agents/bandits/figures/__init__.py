"""Figures 4, 5 and 6 of Xu et al. 2024, redrawn from the runs of their sweeps."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pe_agents.analysis import runs, tables
from pe_agents.annotations import Range, checked
from pe_agents.errors import ConfigError, writing_to

_MODULES = {4: "learning", 5: "horizons", 6: "q_values"}


@checked
def draw(number: int, paths: Sequence[Path], output: Path, games: Annotated[int, Range(2)]) -> str:
    """Writes `figureN.png` and its data, `figureN.csv`. Returns a summary, as Markdown."""
    if number not in _MODULES:
        raise ConfigError(f"the figures are {', '.join(map(str, _MODULES))}, not {number}")
    advice = f"figure {number} needs the whole run folders of sweeps/figure{number}.gin"
    try:
        found, problems = runs.load(paths, "eval_best_arm_share")
    except ConfigError as error:
        raise ConfigError(f"{advice}: {error}") from error
    if problems:
        raise ConfigError(f"{advice}: {problems[0]}")
    for run in found:
        if run.environment_settings != found[0].environment_settings:
            raise ConfigError(f"{found[0].path} and {run.path} were trained on different tasks")
    with writing_to(output):
        output.mkdir(parents=True, exist_ok=True)
        figure = importlib.import_module(f"{__name__}.{_MODULES[number]}")
        data, summary = figure.draw(found, output / f"figure{number}.png", games)
        tables.write_csv(data, output / f"figure{number}.csv")
    return tables.markdown(summary.rename_axis("Agent"))
