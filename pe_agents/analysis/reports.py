"""Writing a report's files."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from pe_agents.analysis import comparison, plots, published, runs, tables
from pe_agents.analysis.comparison import Comparison
from pe_agents.errors import ConfigError, writing_to

_HEADING = "# pe-agents report"
_MOST_PAIRS_DRAWN = 100
_TABLES = ("runs", "curves", "scores", "aggregates", "improvement", "profiles")
_FIGURES = ("curves", "aggregates", "improvement", "solving", "profiles")
_FILES = (
    "report.md",
    "tables.tex",
    *(f"{name}.csv" for name in _TABLES),
    *(f"{name}.png" for name in _FIGURES),
)


def write(
    paths: Sequence[Path],
    output: Path,
    metric: str,
    baselines_of: Callable[[Path], dict[str, float]] | None = None,
    published_scores: Path | None = None,
) -> list[str]:
    """`baselines_of` gives each baseline's value of the metric, in a run's environment."""
    loaded, problems = runs.load(paths, metric)
    examples = {run.environment: run.path for run in reversed(loaded)}
    baselines = {name: baselines_of(run) for name, run in examples.items() if baselines_of}
    left_out = [f"Left out: {problem}." for problem in problems]
    theirs = published.read(published_scores) if published_scores else None
    result = comparison.compare(loaded, metric, theirs)
    warnings = [tables.printable(warning) for warning in (*left_out, *result.warnings)]
    with writing_to(output):
        _clear(output)
        _write_text(result, baselines, warnings, output)
        for name in _TABLES:
            tables.write_csv(getattr(result, name), output / f"{name}.csv")
        _draw(result, baselines, output)
    return warnings


def _clear(output: Path) -> None:
    """Removes an earlier report, and refuses to replace anything else."""
    output.mkdir(parents=True, exist_ok=True)
    present = [output / name for name in _FILES if (output / name).exists()]
    index = output / "report.md"
    if present and not (index.exists() and index.read_bytes().startswith(_HEADING.encode())):
        raise ConfigError(f"{present[0]} is not part of a report: pick another output folder")
    for path in present:
        path.unlink()


def _write_text(
    result: Comparison, baselines: plots.Baselines, warnings: list[str], output: Path
) -> None:
    markdown = [_HEADING, f"{len(result.runs)} run(s). Brackets are 95% intervals."]
    latex = [r"% Needs \usepackage{booktabs}.", *(f"% {warning}" for warning in warnings)]
    if warnings:
        markdown += ["## Warnings", "\n".join(f"- {tables.markdown_text(w)}" for w in warnings)]
    markdown += ["## Learning curves", "![Learning curves](curves.png)"]
    sections = list(_sections(result))
    if baselines:
        table = pd.DataFrame(baselines).T.map("{:.4g}".format).rename_axis("Environment")
        sections.insert(1, ("Baselines", f"Their {plots.in_words(result.metric)}.", table, None))
    for title, caption, table, figure in sections:
        markdown += [f"## {title}", tables.markdown_text(caption), tables.markdown(table)]
        markdown += [f"![{title}]({figure}.png)"] if figure else []
        latex.append(tables.latex(table, caption))
    if _has_profiles(result):
        markdown += ["## Performance profiles", "![Performance profiles](profiles.png)"]
    (output / "report.md").write_text("\n\n".join(markdown) + "\n", encoding="utf-8")
    (output / "tables.tex").write_text("\n\n".join(latex) + "\n", encoding="utf-8")


def _sections(result: Comparison) -> Iterator[tuple[str, str, pd.DataFrame, str | None]]:
    """Each section's title, caption, table and figure."""
    metric = plots.in_words(result.metric)
    measures = {
        "final": ("Final scores", f"The last {metric}"),
        "human_normalised": ("Human-normalised scores", "0 is random play and 1 is a human"),
        "best_100_episodes": (
            "Best 100-episode mean",
            "The highest mean return of 100 consecutive training episodes",
        ),
        "episodes_to_solve": (
            "Episodes to solve",
            "A lower bound where a run never solved its task, and counts with all its episodes",
        ),
    }
    for measure, rows in result.scores.groupby("measure", sort=False):
        title, meaning = measures[measure]
        caption = f"{meaning}: the mean over seeds, with its 95% t-interval."
        yield title, caption, _grid(rows, "environment", "agent"), None
    if len(result.runs_with_goal):
        counts = result.runs_with_goal.groupby(["environment", "agent"])["solved"].agg(
            lambda solved: f"{sum(solved)} of {len(solved)}"
        )
        table = counts.unstack().rename_axis("Environment")
        yield "Solved", "The seeds that solved the task.", table, "solving"
    interval = "with its 95% stratified bootstrap interval."
    if len(result.aggregates):
        caption = f"The interquartile mean of the last {plots.in_words(result.scale)}, {interval}"
        table = _grid(result.aggregates.assign(measure="IQM"), "agent", "measure")
        yield "Interquartile means", caption, table, "aggregates"
    if len(result.improvement):
        caption = f"The probability that the row's {metric} is above the column's, {interval}"
        table = _grid(result.improvement, "agent", "over")
        yield "Probability of improvement", caption, table, "improvement"


def _has_profiles(result: Comparison) -> bool:
    return len(result.profiles) > 0 and result.runs["environment"].nunique() > 1


def _grid(estimates: pd.DataFrame, rows: str, columns: str) -> pd.DataFrame:
    cells = estimates.assign(text=tables.with_intervals(estimates))
    return cells.pivot(index=rows, columns=columns, values="text").rename_axis(rows.capitalize())


def _draw(result: Comparison, baselines: plots.Baselines, output: Path) -> None:
    agents = list(dict.fromkeys([*result.runs["agent"], *result.aggregates["agent"]]))
    if _has_profiles(result):
        title = plots.in_words(result.scale).capitalize()
        plots.profiles(result.profiles, agents, title, output / "profiles.png")
    plots.learning_curves(result.curves, result.metric, output / "curves.png", baselines)
    if len(result.runs_with_goal):
        plots.solving(
            result.runs_with_goal, list(result.runs["agent"].unique()), output / "solving.png"
        )
    if len(ranked := result.aggregates.sort_values("value", ascending=False, kind="stable")):
        title = f"Interquartile mean of the {plots.in_words(result.scale)}"
        plots.intervals(ranked, ranked["agent"], agents, title, output / "aggregates.png")
    # Each pair once, with its likelier winner first.
    pairs = result.improvement.query("value > 0.5 or (value == 0.5 and agent < over)")
    if len(pairs) > _MOST_PAIRS_DRAWN:  # Then only the best agent's. The tables have all.
        pairs = result.improvement[result.improvement["agent"] == ranked["agent"].iloc[0]]
    if len(pairs):
        labels = pairs["agent"] + " > " + pairs["over"]
        title = f"Probability of a higher {plots.in_words(result.metric)}"
        plots.intervals(pairs, labels, agents, title, output / "improvement.png", True)
