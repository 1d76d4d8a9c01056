"""Advice as one HTML page, which needs no other file and runs no script."""

import base64
import html
import io
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import ticker

from pe_agents.ab_tests import rendering
from pe_agents.ab_tests.advice import Advice
from pe_agents.analysis import plots, tables
from pe_agents.errors import ConfigError, writing_to
from pe_agents.runs import files

_START = '<!doctype html>\n<html lang="en" data-written-by="pe-agents">'
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 68rem; margin: 1.5rem auto;
  padding: 0 1rem; color: #1a1a1a; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 1.6rem } img { width: 100% } .aside { color: #555; font-size: 0.85rem }
.verdict { margin: 1rem 0; padding: 0.8rem 1rem; background: #eef4f9;
  border-left: 5px solid #0072b2 }
.verdict.stop { background: #e9f6f1; border-color: #009e73 }
.verdict.withheld { background: #fcf1e8; border-color: #d55e00 }
.verdict p { margin: 0; font-size: 1.2rem } .verdict ul { margin: 0.4rem 0 0; padding-left: 1.2rem }
table { border-collapse: collapse; width: 100%; font-size: 0.9rem;
  font-variant-numeric: tabular-nums }
th, td { padding: 0.4rem; border-bottom: 1px solid #ddd; text-align: right; overflow-wrap: normal }
tr > :first-child { text-align: left; overflow-wrap: anywhere; min-width: 7rem; max-width: 18rem }
td + td { white-space: nowrap }
.leader { font-weight: 600; background: #f5f9fc }
mark { padding: 0 0.4rem; border-radius: 3px; background: #0072b2; color: white; font-size: 0.75rem;
  white-space: nowrap }
@media (max-width: 70rem) { table { font-size: 0.8rem } td + td { white-space: normal } }
svg { display: block; width: 100%; min-width: 8rem; height: 12px; overflow: visible }
line { stroke: #9cc6e0; stroke-width: 6 } circle { fill: #0072b2 }
"""
_MOST_ARMS_DRAWN, _MOST_CAVEATS = 7, 8


def write(advice: Advice, path: Path) -> None:
    """Replaces an earlier page, and nothing else."""
    with writing_to(path):
        if path.exists() and not path.read_bytes().startswith(_START.encode()):
            raise ConfigError(f"{path} exists, and is no report: pick another file")
        files.write_text(path, _page(advice))


def _page(advice: Advice) -> str:
    test, title = advice.test, [advice.test.name or "A/B/n test"]
    outcome = test.columns["amount" if advice.has_amounts else "successes"]
    goal = f"{'Lower' if advice.question.lower_is_better else 'Higher'} {outcome!r} is better."
    span = (
        f"{len(test.periods):,} periods, from {test.periods[0]} to {test.periods[-1]}."
        if test.periods
        else "Totals so far."
    )
    ranked = advice.arms
    if "rate" in ranked:
        ranked = ranked.sort_values(["expected_loss", "arm"])
    is_judged = np.isfinite(ranked.get("expected_loss", ranked["trials"]))
    drawn = list(ranked.index[is_judged][:_MOST_ARMS_DRAWN])
    return f"""{_START}
<meta charset="utf-8"><meta name="viewport" content="width=device-width">
{_elements("title", title)}<style>{_STYLE}</style>
{_elements("h1", title)}<div class="aside">{_elements("span", [f"{span} {goal}"])}</div>
{_verdict(advice)}
{_table(advice, ranked)}
{_picture(advice, drawn) if test.periods and drawn else ""}
<div class="aside">{_elements("p", [*_legend(advice), _sentence(advice.notes[0])])}</div>
</html>
"""


def _elements(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{html.escape(tables.printable(text))}</{tag}>" for text in texts)


def _sentence(note: str) -> str:
    return f"{note[0].upper()}{note[1:]}."


def _verdict(advice: Advice) -> str:
    kind = "stop" if advice.decision.stop else "withheld" if advice.decision.withheld else ""
    caveats = list(map(_sentence, advice.caveats))
    shown, rest = (_elements("li", x) for x in (caveats[:_MOST_CAVEATS], caveats[_MOST_CAVEATS:]))
    more = f"<details><summary>More notes</summary><ul>{rest}</ul></details>" * bool(rest)
    verdict = _elements("p", [rendering.verdict(advice)])
    return f'<div class="verdict {kind}">{verdict}{f"<ul>{shown}</ul>" * bool(shown)}{more}</div>'


def _table(advice: Advice, ranked: pd.DataFrame) -> str:
    cells = rendering.cells(advice).map(html.escape)
    if "rate" in ranked and ranked["rate"].notna().all():
        cells["95% interval"] += _bars(ranked)
    if "lift" in ranked:
        cells["lift (95%)"] = cells["lift (95%)"].str.replace(" (", "<br>(")
    is_leader = ranked["arm"] == advice.decision.arm
    cells["arm"] += is_leader.map({True: " <mark>leader</mark>", False: ""})
    rows = [f"<tr>{_elements('th', cells.columns)}</tr>"]
    for i in ranked.index:
        start = '<tr class="leader">' if is_leader[i] else "<tr>"
        rows.append(start + "".join(f"<td>{cell}</td>" for cell in cells.loc[i]) + "</tr>")
    return f"<table>{''.join(rows)}</table>"


def _bars(arms: pd.DataFrame) -> pd.Series:
    """Each arm's interval, on a scale that they share."""
    bounds = arms[["rate_low", "rate", "rate_high"]]
    judged = bounds[np.isfinite(arms["expected_loss"])]  # An untried arm's would dwarf these.
    low, high = judged.min(axis=None), judged.max(axis=None)
    bar = (
        '<svg aria-hidden="true"><line x1="{rate_low:.1%}" x2="{rate_high:.1%}" y1="6" y2="6"/>'
        '<circle cx="{rate:.1%}" cy="6" r="4"/></svg>'
    )
    return ((bounds - low) / (high - low)).clip(0, 1).apply(lambda row: bar.format(**row), axis=1)


def _legend(advice: Advice) -> list[str]:
    if "rate" not in advice.arms:
        return []
    measure = "mean" if advice.has_amounts else "rate"
    return [
        f"A {measure} is what the arm would have had with all the traffic, and is pulled towards "
        f"the others while evidence is thin. P(best) is the chance that an arm has the best "
        f"{measure}. Expected loss is how much worse than the best it is, on average."
    ]


def _picture(advice: Advice, arms: list[int]) -> str:
    """Each period's outcome and traffic, with pending periods in grey."""
    seen, periods, pending = advice.test.seen, advice.test.periods, advice.question.pending
    sums = seen.successes if seen.amounts is None else seen.amounts[0]
    panels = {
        f"Observed {'mean' if advice.has_amounts else 'rate'}": sums
        / np.where(seen.trials, seen.trials, np.nan),
        "Share of traffic": seen.trials / np.maximum(seen.trials.sum(axis=1, keepdims=True), 1),
    }
    ticks = range(0, len(periods), math.ceil(len(periods) / 4))
    names, png = [advice.test.arms[i] for i in arms], io.BytesIO()
    with plots.figure(png, 9.5, 2.9) as drawing:
        for axes, (title, values) in zip(drawing.subplots(1, 2), panels.items(), strict=True):
            styles = (plots.style_of(name, names) for name in names)
            lines = [
                axes.plot(values[:, i], marker=".", **x)[0]
                for i, x in zip(arms, styles, strict=True)
            ]
            axes.set(title=title, ylim=(0, 1.1 * np.nanmax(values[:, arms], initial=1e-9)))
            axes.set_xticks(ticks, [plots.label(periods[i], 14) for i in ticks])
            if title != "Observed mean":
                axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
            if pending:
                first = max(len(periods) - pending, 0)
                axes.axvspan(first - 0.5, len(periods) - 0.5, color="0.9", zorder=0)
        labels = [plots.label(name, 30) for name in names]
        drawing.legend(lines, labels, loc="outside lower center", ncols=min(len(arms), 4))
    source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    return f'<p><img alt="Each arm\'s outcome and traffic, by period" src="{source}"></p>'
