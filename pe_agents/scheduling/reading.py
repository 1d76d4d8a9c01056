"""An instance's file, in the standard text format or as CSV."""

import dataclasses
import io
import re
from pathlib import Path

import bs4
import pandas as pd

from pe_agents import limits
from pe_agents.errors import ConfigError, blaming
from pe_agents.scheduling import columns

_MAX_BYTES = 20_000_000
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?", re.ASCII)


@dataclasses.dataclass(frozen=True)
class Sheet:
    """A row for each operation.

    Attributes:
        cells: As text, under the file's own titles. The index is the line.
        roles: The place of the "job", "machine" and "duration" columns, and of any "step".
    """

    cells: pd.DataFrame
    roles: dict[str, int]
    separator: str = ","

    def __getitem__(self, role: str) -> pd.Series:
        return self.cells.iloc[:, self.roles[role]].rename(role)

    @property
    def has_decimal_commas(self) -> bool:
        has_point, has_comma = (self["duration"].str.contains(x, regex=False).any() for x in ".,")
        return bool(has_comma or (self.separator == ";" and not has_point))

    def describe(self) -> str:
        titles = list(self.cells.columns)
        used = ", ".join(f"{role} from {titles[place]!r}" for role, place in self.roles.items())
        ignored = [repr(x) for i, x in enumerate(titles) if x and i not in self.roles.values()]
        return (
            f"Read {len(self.cells):,} operations of {self['job'].nunique():,} jobs on "
            f"{self['machine'].nunique():,} machines: {used}"
            + ", and each job's steps in the order that they stand" * ("step" not in self.roles)
            + f". Ignored: {', '.join(ignored)}" * bool(ignored)
        )


def read(path: Path) -> tuple[Sheet, pd.DataFrame]:
    """The file, and each line's `job`, `machine` and `duration`, job by job and step by step."""
    with blaming(str(path)):
        lines = re.split(r"\r\n?|\n", _text(path))
        content = [
            (n, x) for n, line in enumerate(lines, 1) if (x := line.partition("#")[0].split())
        ]
        if not any(map(str.strip, lines)):
            raise ConfigError("it is empty")
        is_standard = content and re.fullmatch(r"[0-9]{1,9} [0-9]{1,9}", " ".join(content[0][1]))
        sheet = _standard(content) if is_standard else _csv(lines)
        if sheet.cells.empty:
            raise ConfigError("it has no operations")
        if len(sheet.cells) > limits.OPERATIONS:
            raise ConfigError(f"it has over {limits.OPERATIONS:,} operations, the limit")
        parts = [_names(sheet["job"]), _names(sheet["machine"]), _durations(sheet)]
        table = pd.concat(parts, axis=1).reset_index(drop=True)
        keys = table.assign(job=pd.factorize(table["job"])[0], step=_steps(sheet))
        return sheet, table.loc[keys.sort_values(["job", "step"]).index]


def as_jobs(table: pd.DataFrame) -> list[list[tuple[str, float]]]:
    jobs: dict[str, list] = {}
    for job, machine, duration in table.itertuples(index=False):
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


def _standard(content: list[tuple[int, list[str]]]) -> Sheet:
    """`jobs machines`, and then for each job a line of `machine duration` pairs."""
    (_, sizes), *lines = content
    jobs, machines = map(int, sizes)
    if len(lines) != jobs:
        raise ConfigError(f"its first line announces {jobs} jobs, but {len(lines)} lines follow")
    rows: list[tuple] = []
    for job, (line, words) in enumerate(lines):
        if len(words) % 2:
            raise ConfigError(f"line {line} must be pairs of a machine and a duration")
        for machine, duration in zip(words[::2], words[1::2], strict=True):
            if not re.fullmatch(r"[0-9]{1,9}", machine) or int(machine) > machines:
                raise ConfigError(f"line {line}: {machine!r} is none of the {machines} machines")
            rows.append((line, str(job), str(int(machine)), duration))
        if len(rows) > limits.OPERATIONS:
            break
    cells = pd.DataFrame(rows, columns=["line", *columns.NEEDED]).set_index("line")
    if cells["machine"].nunique() > machines:
        raise ConfigError(f"it announces {machines} machines, but has both 0 and {machines}")
    return Sheet(cells, {role: place for place, role in enumerate(columns.NEEDED)})


def _csv(lines: list[str]) -> Sheet:
    top, separator = columns.find_header(lines)
    try:
        cells = pd.read_csv(
            io.StringIO("\n".join(lines)),
            sep=separator,
            header=None,
            skiprows=top,
            dtype=str,
            na_filter=False,  # A machine may be called NA.
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except ValueError as error:
        if line := re.search(r"fields in (line \d+)", str(error)):
            raise ConfigError(f"{line[1]} has more cells than the header") from error
        raise ConfigError("a quotation mark is never closed") from error
    cells = cells.apply(lambda x: x.fillna("").str.strip()).set_axis(cells.index + top + 1)
    is_row = (cells != "").any(axis=1) & (cells != cells.iloc[0]).any(axis=1)
    cells = cells.set_axis(cells.iloc[0].tolist(), axis=1)[is_row]
    return Sheet(cells, columns.roles(cells), separator)


def _names(names: pd.Series) -> pd.Series:
    _require(names, names != "", "is blank, as under a merged cell or in a total")
    spelt = names.str.normalize("NFKC").str.casefold().str.rstrip(".")
    spelt = spelt.str.split().str.join(" ").to_numpy()
    _require(names, names == names.groupby(spelt).transform("first"), "is spelt another way above")
    return names


def _durations(sheet: Sheet) -> pd.Series:
    texts = sheet["duration"]
    _require(texts, texts.str.fullmatch(_NUMBER), "is not a plain number")
    # A mark before three digits may be a thousands separator, unless other cells show it is not.
    for mark in ",." if sheet.has_decimal_commas or sheet.separator == ";" else "":
        is_marked = texts.str.contains(mark, regex=False)
        is_unclear = is_marked & texts.str.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}")
        if is_unclear.sum() == is_marked.sum():
            _require(texts, ~is_unclear, "is ambiguous: write it with no thousands separator")
    numbers = texts.str.replace(",", ".").astype(float)
    _require(texts, numbers >= 0, "is negative")
    return numbers


def _steps(sheet: Sheet) -> list[int]:
    if "step" not in sheet.roles:
        return list(range(len(sheet.cells)))
    texts, numbers = sheet["step"], columns.step_numbers(sheet["step"])
    _require(texts, numbers.notna(), "is not a whole number, alone or after the others' letters")
    is_repeat = pd.concat([sheet["job"], numbers], axis=1).duplicated()
    _require(texts, ~is_repeat, "is in its job twice")
    return numbers.tolist()


def _require(cells: pd.Series, is_right: pd.Series, fault: str) -> None:
    for line, cell in cells[~is_right.to_numpy()].items():
        raise ConfigError(f"line {line}: the {cells.name}{f' {cell[:40]!r}' * bool(cell)} {fault}")
