"""A table with one row for each user, counted up by pandas."""

import io
import warnings

import pandas as pd

from pe_agents.ab_tests.reading import numerals
from pe_agents.ab_tests.reading.headers import Header, names_user
from pe_agents.ab_tests.reading.rows import NOTHING, Row, name_of
from pe_agents.errors import ConfigError, one_line

MAX_ROWS = 10_000_000
_OUTCOMES = {
    **dict.fromkeys(["0", "0.0", "0,0", "0.00", "0,00", "false", "f", "no", "n"], 0),
    **dict.fromkeys(["1", "1.0", "1,0", "1.00", "1,00", "true", "t", "yes", "y"], 1),
}
_TIME_OF_DAY = r"[T ,]+\d{1,2}:\d\d.*|(?<=^\d{5})[.,]\d+$"  # Or a spreadsheet's fraction.
_NAMES = ["test", "arm", "period"]
_MANY_IDS, _MANY_REPEATS = 10, 30


def is_table_of_users(header: Header) -> bool:
    """Raises where it could hold users as well as counts."""
    hints, columns, titles = header.hints, header.columns, header.titles
    has_ids = header.has_user_ids
    if "amount" in columns or hints.user or (hints.trials == "" and "trials" not in columns):
        if "trials" in columns and not (has_ids or hints.user or names_user(titles["trials"])):
            raise ConfigError(
                f"amounts need a row for each user, but {titles['trials']!r} may count users: if "
                "each row is one, pass --trials_column="
            )
        return True
    is_binary = _is_binary(header, "successes")
    if "trials" not in columns:
        has_numbers = not all(all(map(numerals.is_text, header.cells_of(i))) for i in header.others)
        if not has_ids and (has_numbers or not is_binary):
            raise header.missing("trials", ", which is empty if each row is one user")
        return True
    if hints.trials or not is_binary or "arm" not in columns:
        return False
    names = (
        pd.DataFrame(header.sheet.rows[header.row + 1 :]).astype("string").fillna("").astype(object)
    )
    names = names[names[columns["arm"]] != ""][[columns[x] for x in _NAMES if x in columns]]
    if not names.apply(_days).duplicated().any():  # Users would give an arm several rows a day.
        return False
    if has_ids or _is_binary(header, "trials"):
        raise ConfigError(
            f"each row could be one user, or count its {titles['trials']!r}: pass --trials_column= "
            f"for the first, or --trials_column={titles['trials']!r}"
        )
    return names_user(titles["trials"]) and not hints.sum_segments


def read(header: Header, notes: list[str]) -> list[Row]:
    """A row for each test, arm and day."""
    if "arm" not in header.columns:
        raise header.missing("arm")
    header.columns.pop("trials", None)
    if header.hints.period == "":
        header.columns.pop("period", None)
    cells = _cells(header)
    table = pd.DataFrame({role: cells[i] for role, i in header.columns.items()})
    if "period" in table:
        table["period"] = _days(table["period"])
    names = table.reindex(columns=_NAMES, fill_value="").astype("category")
    names = names.apply(lambda column: column.map(name_of).astype("category"))
    if (is_unnamed := names["arm"] == "").any():
        raise ConfigError(f"row {is_unnamed.idxmax()}: the arm has no name")
    _require_one_row_each(cells, names, header)
    if "amount" in table:
        amounts = _amounts(table["amount"], header, notes)
        outcomes = {"successes": amounts > 0, "amount": amounts, "squares": amounts**2}
    else:
        outcomes = {"successes": _successes(table["successes"], header.titles["successes"])}
    users = names.assign(number=names.index, trials=1, **outcomes)
    sums = {"number": "first"} | dict.fromkeys(["trials", *outcomes], "sum")
    groups = users.groupby(_NAMES, observed=True, sort=False).agg(sums)
    if "amount" in table and len(groups) == len(users) > 0:
        raise ConfigError("amounts need a row for each user, and each arm has only one in a day")
    return [
        Row(number, test, arm, day, tuple(counts))
        for (test, arm, day), number, *counts in groups.itertuples()
    ]


def _is_binary(header: Header, role: str) -> bool:
    cells = header.cells_of(header.columns[role])
    return sum(str(cell).casefold() in _OUTCOMES for cell in cells) > 0.9 * len(cells)


def _successes(cells: pd.Series, title: str) -> pd.Series:
    found = cells.map(lambda cell: _OUTCOMES.get(cell.strip().casefold(), -1)).astype(int)
    if len(unclear := cells[found < 0]):
        cell, advice = unclear.iloc[0][:40], ": for its mean, name it with --amount_column"
        raise ConfigError(
            f"row {unclear.index[0]}: {title!r} must be 0 or 1, or yes or no, not {cell!r}"
            + advice * (cell not in NOTHING and not numerals.is_text(cell))
        )
    return found


def _amounts(cells: pd.Series, header: Header, notes: list[str]) -> pd.Series:
    """A join leaves blanks for those who bought nothing. Beside zeros, they mean something else."""
    title, is_blank = header.titles["amount"], cells.isin([*NOTHING, "NA", "NaN", "NULL", "null"])
    found = numerals.amounts(repr(title), cells[~is_blank], header.hints.decimal)
    if is_blank.any():
        first = f"row {is_blank.idxmax()}"
        if found.empty or (found == 0).any():
            raise ConfigError(f"{first}: {title!r} is blank: write 0, or remove the row")
        notes.append(f"{first}, and any like it: a blank {title!r} was read as 0")
    return found.reindex(cells.index, fill_value=0)


def _require_one_row_each(cells: pd.DataFrame, names: pd.DataFrame, header: Header) -> None:
    """Whatever its title, a column names users if it has many values, each kept to one arm."""
    named, arms = header.columns.get("user"), names["arm"].nunique()
    if named is None and header.hints.user == "":
        return
    for i in header.others if named is None else [named]:
        ids = names[["test", "arm"]].assign(id=cells[i].factorize()[0])[cells[i] != ""]
        if not (again := ids.duplicated(["test", "id"])).any():
            continue
        has_many = ids["id"][again].nunique() >= max(_MANY_IDS, 3 * arms)
        is_id = has_many and again.sum() >= _MANY_REPEATS and again.equals(ids.duplicated())
        if i == named or names_user(header.cells[i]) or (is_id and arms > 1):
            advice = "" if i == named else ", or name the users' column with --user_column"
            raise ConfigError(
                f"row {again.idxmax()}: {header.cells[i]!r} {cells[i][again.idxmax()]!r} is in an "
                f"earlier row too: keep one row for each user{advice}"
            )


def _cells(header: Header) -> pd.DataFrame:
    """As text, indexed by row number and without empty rows."""
    width, sheet = range(len(header.cells)), header.sheet
    few = [i for role, i in header.columns.items() if role in ("test", "arm", "successes")]
    if sheet.name is not None:
        body = pd.DataFrame(sheet.rows[header.row + 1 :], dtype=object)
        cells = body.reindex(columns=width).astype("string").fillna("").astype(object)
    else:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", pd.errors.ParserWarning)
                cells = pd.read_csv(
                    io.BytesIO(sheet.text.encode()),
                    sep=sheet.separator,
                    skiprows=header.row + 1,
                    names=width,
                    index_col=False,
                    dtype=object,  # From pandas 3.1 on, "category" would read 007 as 7.
                    na_filter=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    nrows=MAX_ROWS + 1,
                ).astype(dict.fromkeys(few, "category"))
        except (ValueError, pd.errors.ParserWarning) as error:
            raise ConfigError(f"its rows do not fit its header: {one_line(error)}") from error
    if len(cells) > MAX_ROWS:
        raise ConfigError(f"has more than the limit of {MAX_ROWS:,} rows")
    cells.index += header.row + 2
    return cells[(cells[list(header.columns.values())] != "").any(axis=1)]


def _days(times: pd.Series) -> pd.Series:
    """A Unix time has 10 digits, and 3 or 6 more in smaller units."""
    if len(times) and times.iloc[:100].str.fullmatch(r"\d{10}(\d{3}|\d{6}|\.\d+)?").all():
        days = pd.to_numeric(times.str[:10], errors="coerce").floordiv(86_400).astype("category")
        return days.map(lambda x: str(pd.Timestamp(x, unit="D").date())).astype(object).fillna("")
    return times.str.replace(_TIME_OF_DAY, "", regex=True)
