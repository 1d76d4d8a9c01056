"""Tables as plain text, CSV, Markdown and LaTeX. Names from users stay plain text in each."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LATEX_WORDS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a row's \\, these would be read as its options.
    "*": "{*}",
    "–": "--",
}
_LATEX = str.maketrans({symbol: f"\\{symbol}" for symbol in "&%$#_{}"} | _LATEX_WORDS)  # type: ignore[arg-type]


def printable(text: str) -> str:
    """One line, without characters that steer a terminal or reverse the text after them."""
    return _CONTROLS.sub(" ", text)


def markdown_text(text: str) -> str:
    # The dot in "www." and the colon in "://" would start automatic links.
    return re.sub(r"[\\`*_\[\]<>|&~$#!@]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text))


def latex_text(text: str) -> str:
    return "".join(x if x.isprintable() else " " for x in text).translate(_LATEX)


def aligned(table: pd.DataFrame) -> str:
    """For a terminal: the first column to the left, and the others to the right."""
    rows = [list(table.columns), *table.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in rows
    )


def write_csv(table: pd.DataFrame, path: Path) -> None:
    path.write_text(csv_text(table), encoding="utf-8")


def csv_text(table: pd.DataFrame, digits: int = 7, **options: Any) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""

    def defused(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        return re.sub(r"^(?=\s*[=+\-@])", "'", printable(cell))

    return (
        table.map(defused)
        .rename(columns=defused)
        .to_csv(index=False, float_format=f"%.{digits}g", **options)
    )


def with_intervals(estimates: pd.DataFrame) -> pd.Series:
    """Each row's `value`, `low` and `high` as text, to two significant digits or more."""

    def text(row: pd.Series) -> str:
        numbers = [row["value"], row["low"], row["high"]]
        largest = np.nanmax(np.abs(numbers))
        decimals = 0 if largest >= 1000 else 1 if largest >= 10 else 2
        if 0 < largest < 0.1:
            decimals = 1 - int(np.floor(np.log10(largest)))
        value, low, high = (f"{round(x, decimals) + 0:.{decimals}f}" for x in numbers)
        return value if np.isnan(row["low"]) else f"{value} ({low}, {high})"

    return estimates.apply(text, axis=1)


def markdown(table: pd.DataFrame) -> str:
    header, *body = ("| " + " | ".join(map(markdown_text, row)) + " |" for row in _cells(table))
    return "\n".join([header, "| --- |" + " ---: |" * len(table.columns), *body])


def latex(table: pd.DataFrame, caption: str) -> str:
    """A `table` environment, which needs the booktabs package."""

    def cell(text: str) -> str:
        is_numeric = re.fullmatch(r"[-\d.,() ]*\d\)?", text)
        return text.replace("-", "$-$") if is_numeric else latex_text(text)

    header, *body = (" & ".join(map(cell, row)) + r" \\" for row in _cells(table))
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{latex_text(caption)}}}",
        rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def _cells(table: pd.DataFrame) -> list[list[str]]:
    header = [str(table.index.name), *map(str, table.columns)]
    return [header, *([str(cell) for cell in row] for row in table.fillna("–").itertuples())]
