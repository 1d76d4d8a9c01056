"""Advice as one HTML page, which needs no other file and runs no script."""

import base64
import html
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from pe_agents.ab_tests import rendering
from pe_agents.ab_tests.advice import Advice
from pe_agents.analysis import plots
from pe_agents.errors import ConfigError, writing_to
from pe_agents.runs import files

_START = '<!doctype html>\n<html lang="en" data-written-by="pe-agents">'
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
.verdict { font-size: 1.25rem; background: #eef4f9; border-left: 5px solid #0072b2; padding: 1rem }
.scrolls { overflow-x: auto } img { width: 100% } small, li { color: #555 }
table { border-collapse: collapse; width: 100%; font-size: 0.9rem }
th, td { padding: 0.4rem; border-bottom: 1px solid #ddd; text-align: right; white-space: nowrap }
th:first-child, td:first-child { text-align: left; white-space: normal }
"""
_LEGEND = (
    "P(best) is the chance that an arm has the highest rate. Expected loss is the rate that is "
    "given up, on average, by choosing it for good."
)
_ADJUSTED = (
    " Arms are compared within periods, so changes that affect all alike cancel. Rates with few "
    "successes are pulled towards the others."
)
_MOST_ARMS_DRAWN = 7


def write(advice: Advice, path: Path) -> None:
    """Replaces an earlier page, and nothing else."""
    with writing_to(path):
        if path.exists() and not path.read_bytes().startswith(_START.encode()):
            raise ConfigError(f"{path} exists, and is no report: pick another file")
        files.write_text(path, _page(advice))


def _page(advice: Advice) -> str:
    periods = advice.test.periods
    span = (
        f"{len(periods):,} periods, from {periods[0]} to {periods[-1]}"
        if periods
        else "Totals so far"
    )
    cells = rendering.cells(advice)
    table = [_elements("th", cells.columns), *(_elements("td", row) for row in cells.to_numpy())]
    picture = base64.b64encode(_picture(advice)).decode()
    return f"""{_START}
<meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>A/B/n test</title><style>{_STYLE}</style>
<h1>A/B/n test</h1>{_elements("p", [span])}
<p class="verdict">{html.escape(rendering.verdict(advice))}</p>
<div class="scrolls"><table>{"".join(f"<tr>{row}</tr>" for row in table)}</table></div>
{_elements("small", [_LEGEND + _ADJUSTED * bool(periods)])}
<p><img alt="Each arm's rate and traffic" src="data:image/png;base64,{picture}"></p>
<h2>Notes</h2><ul>{_elements("li", advice.notes)}</ul>
</html>
"""


def _elements(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)


def _picture(advice: Advice) -> bytes:
    """The likeliest winners, if there are many arms."""
    shown = sorted(advice.arms["probability_best"].nlargest(_MOST_ARMS_DRAWN).index)
    trials, successes = (np.atleast_2d(x) for x in advice.test.counts)
    rates = successes / np.where(trials, trials, np.nan)
    shares = trials / np.maximum(trials.sum(axis=1, keepdims=True), 1)
    names, png = advice.test.arms, io.BytesIO()
    with plots.figure(png, 8, 4.8) as drawing:
        panels = drawing.subplots(2, sharex=True)
        for axes, title, values in zip(
            panels, ("Observed rate", "Share of traffic"), (rates, shares), strict=True
        ):
            handles = [_draw(axes, values[:, i], shown.index(i), advice) for i in shown]
            axes.set_ylabel(title)
            axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
        _label_periods(panels, advice)
        labels = [plots.label(names[i], 30) for i in shown]
        drawing.legend(handles, labels, loc="outside upper center", ncols=min(len(shown), 4))
    return png.getvalue()


def _draw(axes: Axes, values: np.ndarray, place: int, advice: Advice) -> Any:
    style = plots.style_of(str(place), list(map(str, range(_MOST_ARMS_DRAWN))))
    if not advice.test.periods:
        return axes.bar(place, values, color=style["color"])
    return axes.plot(values, marker=".", **style)[0]


def _label_periods(panels: Sequence[Axes], advice: Advice) -> None:
    periods, pending = advice.test.periods, advice.question.pending
    places = np.unique(np.linspace(0, len(periods) - 1, min(len(periods), 6)).astype(int))
    panels[-1].set_xticks(places, [plots.label(periods[i], 14) for i in places])
    for axes in panels if pending else ():
        axes.axvspan(
            max(len(periods) - pending, 0) - 0.5, len(periods) - 0.5, color="0.9", zorder=0
        )
