"""An instance's file, in the standard text format or as CSV, as a table of operations."""

import io
import re
from pathlib import Path

import bs4
import pandas as pd

from pe_agents import limits
from pe_agents.errors import ConfigError, blaming, one_line

_MAX_BYTES = 20_000_000
_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 20
# What each column may be called. Case, a unit in brackets and a word such as "id" do not count.
_TITLES = {
    "job": ("job", "order", "work order"),
    "machine": ("machine", "resource", "work center", "work centre", "station"),
    "duration": ("duration", "processing time", "time", "minutes", "hours", "seconds", "days"),
    "step": ("step", "operation", "op", "sequence", "seq"),
}
_NEEDED = ("job", "machine", "duration")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?", re.ASCII)


def read(path: Path) -> pd.DataFrame:
    """A row for each operation, in each job's order: `job`, `step`, `machine` and `duration`.

    The index is the operation's place in the file. Names stay text.
    """
    with blaming(str(path)):
        lines = _text(path).splitlines()
        content = [(n, line) for n, line in enumerate(lines, 1) if line.partition("#")[0].strip()]
        if not content:
            raise ConfigError("it is empty")
        is_standard = re.fullmatch(r"\s*\d+\s+\d+\s*", content[0][1].partition("#")[0])
        table = _standard(content) if is_standard else _csv(lines)
        if table.empty:
            raise ConfigError("it has no operations")
        if len(table) > limits.OPERATIONS:
            raise ConfigError(f"it has over {limits.OPERATIONS:,} operations, the limit")
        table["duration"] = _numbers(table, "duration")
        return _in_order(table)[["job", "step", "machine", "duration"]]


def as_jobs(table: pd.DataFrame) -> list[list[tuple[str, float]]]:
    jobs: dict[str, list] = {}
    for job, machine, duration in table[["job", "machine", "duration"]].itertuples(index=False):
        jobs.setdefault(job, []).append((machine, duration))
    return list(jobs.values())


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read it: {error.strerror}") from error
    if len(data) > _MAX_BYTES:
        raise ConfigError(f"it is larger than the limit of {_MAX_BYTES / 1e6:g} MB")
    text = (
        bs4.UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup if data else ""
    )
    if text is None or "\0" in text:
        raise ConfigError("it is not text: save a workbook as CSV")
    return text


def _standard(content: list[tuple[int, str]]) -> pd.DataFrame:
    """`jobs machines`, and then for each job a line of `machine duration` pairs."""
    (_, sizes), *lines = ((n, line.partition("#")[0].split()) for n, line in content)
    jobs, machines = map(int, sizes)
    if len(lines) != jobs:
        raise ConfigError(f"its first line announces {jobs} jobs, but {len(lines)} lines follow")
    rows = []
    for job, (line, words) in enumerate(lines):
        if len(words) % 2:
            raise ConfigError(f"line {line} must be pairs of a machine and a duration")
        for machine, duration in zip(words[::2], words[1::2], strict=True):
            if not re.fullmatch(r"[0-9]{1,9}", machine) or int(machine) > machines:
                raise ConfigError(f"line {line}: {machine!r} is none of the {machines} machines")
            rows.append((line, str(job), str(int(machine)), duration))
        if len(rows) > limits.OPERATIONS:
            break
    return pd.DataFrame(rows, columns=["line", *_NEEDED])


def _csv(lines: list[str]) -> pd.DataFrame:
    top, separator, columns = _header(lines)
    try:
        cells = pd.read_csv(
            io.StringIO("\n".join(lines[top:])),
            sep=separator,
            header=None,
            dtype=str,
            na_filter=False,  # A machine may be called NA.
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except ValueError as error:
        raise ConfigError(f"counting from its header, {one_line(error)}") from error
    cells = cells.apply(lambda x: x.fillna("").str.strip())
    is_row = (cells != "").any(axis=1) & (cells != cells.iloc[0]).any(axis=1)
    table = pd.DataFrame({name: cells[place] for name, place in columns.items()})
    table = table.assign(line=cells.index + top + 1)[is_row].reset_index(drop=True)
    for name in ("job", "machine"):
        _require(table, table[name] != "", name, "is blank, as under a merged cell or in a total")
        spelt = table[name].str.casefold().str.split().str.join(" ")
        usual = table[name].groupby(spelt).transform("first")
        _require(table, table[name] == usual, name, "is spelt another way above")
    table.attrs["has_decimal_commas"] = separator == ";"
    return table


def _header(lines: list[str]) -> tuple[int, str, dict[str, int]]:
    """Its line, its separator, and the place of each column that it has."""
    for top, line in enumerate(lines[:_LINES_ABOVE_HEADER]):
        for separator in _SEPARATORS:
            titles = list(map(_plain, line.split(separator)))
            found = {name: [x for x in known if x in titles] for name, known in _TITLES.items()}
            if not all(found[name] for name in _NEEDED):
                continue
            cells = pd.read_csv(io.StringIO(line), sep=separator, header=None, dtype=str).iloc[0]
            titles, columns = list(map(_plain, cells.fillna(""))), {}
            for name, known in _TITLES.items():
                places = [i for i, title in enumerate(titles) if title in known]
                places = [i for i in places if titles[i] == name] or places
                if len(places) > 1:
                    rivals = " and ".join(map(repr, cells[places]))
                    raise ConfigError(f"{rivals} could each be the {name}: call only one {name!r}")
                columns |= {name: places[0]} if places else {}
            if "order" in titles and titles[columns["job"]] != "order" and "step" not in columns:
                raise ConfigError("if the column 'order' orders each job's steps, call it 'step'")
            return top, separator, columns
    raise ConfigError(
        "it must be a CSV file with the columns job, machine and duration, or else begin with the "
        "numbers of jobs and machines"
    )


def _plain(title: str) -> str:
    words = re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", title.casefold()))
    return " ".join(x for x in words if x not in ("id", "name", "no", "nr", "number"))


def _numbers(table: pd.DataFrame, name: str) -> pd.Series:
    texts = table[name]
    _require(table, texts.str.fullmatch(_NUMBER), name, "is not a plain number")
    # A mark before three digits may be a thousands separator, unless other cells show it is not.
    for mark in (
        ",." if table.attrs.get("has_decimal_commas") or texts.str.contains(",").any() else ""
    ):
        is_marked = texts.str.contains(mark, regex=False)
        is_unclear = is_marked & texts.str.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}")
        if is_unclear.sum() == is_marked.sum():
            _require(table, ~is_unclear, name, "is ambiguous: write it with no thousands separator")
    numbers = texts.str.replace(",", ".").astype(float)
    _require(table, numbers >= 0, name, "is negative")
    return numbers


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    """By `step`, if that is a number. Otherwise a job's rows are in order already."""
    table["job_number"] = pd.factorize(table["job"])[0]
    if "step" not in table:
        table["step"] = (table.groupby("job").cumcount() + 1).astype(str)
    if not table["step"].str.fullmatch(_NUMBER).any():
        return table.sort_values("job_number", kind="stable")
    table["step_number"] = _numbers(table, "step")
    _require(table, ~table.duplicated(["job", "step_number"]), "step", "is in its job twice")
    return table.sort_values(["job_number", "step_number"])


def _require(table: pd.DataFrame, is_right: pd.Series, name: str, fault: str) -> None:
    if not is_right.all():
        row = table[~is_right].iloc[0]
        shown = f" {row[name][:40]!r}" if row[name] else ""
        raise ConfigError(f"line {row['line']}: the {name}{shown} {fault}")
