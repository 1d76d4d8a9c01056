"""Figures 4, 5 and 6 of Xu et al. 2024, redrawn from the runs of their sweeps."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pe_agents.analysis import runs, tables
from pe_agents.annotations import Range, checked
from pe_agents.bandits.figures import horizons, learning, q_values
from pe_agents.errors import ConfigError, blaming, writing_to

_FIGURES = {4: learning.draw, 5: horizons.draw, 6: q_values.draw}


@checked
def draw(number: int, paths: Sequence[Path], output: Path, games: Annotated[int, Range(2)]) -> str:
    """Writes `figureN.png` and its data, `figureN.csv`. Returns a summary, as Markdown."""
    if number not in _FIGURES:
        raise ConfigError(f"the figures are {', '.join(map(str, _FIGURES))}, not {number}")
    with blaming(f"figure {number} needs the whole run folders of sweeps/figure{number}.gin"):
        found, problems = runs.load(paths, "eval_best_arm_share")
        if problems:
            raise ConfigError(problems[0])
    for run in found:
        if run.environment_settings != found[0].environment_settings:
            raise ConfigError(f"{found[0].path} and {run.path} were trained on different tasks")
    with writing_to(output):
        output.mkdir(parents=True, exist_ok=True)
        data, summary = _FIGURES[number](found, output / f"figure{number}.png", games)
        tables.write_csv(data, output / f"figure{number}.csv")
    return tables.markdown(summary.rename_axis("Agent"))
