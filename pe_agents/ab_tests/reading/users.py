"""A table with one row for each user, counted up by pandas."""

import io
import warnings

import pandas as pd

from pe_agents.ab_tests.reading import headers, numerals
from pe_agents.ab_tests.reading.headers import Header
from pe_agents.ab_tests.reading.rows import Row, name_of
from pe_agents.errors import ConfigError, one_line

MAX_ROWS = 10_000_000
_OUTCOMES = {
    **dict.fromkeys(["0", "0.0", "false", "f", "no", "n"], 0),
    **dict.fromkeys(["1", "1.0", "true", "t", "yes", "y"], 1),
}
_TIME_OF_DAY = r"[T ,]+\d{1,2}:\d\d.*"
_NAMES = ("test", "period", "arm")


def is_table_of_users(header: Header) -> bool:
    """Outcomes are mostly yes or no, and rows name users or hold no other number."""
    if "arm" not in header.columns:
        return False
    arms, outcomes = (header.cells_of(header.columns[role]) for role in ("arm", "successes"))
    if sum(str(cell).casefold() in _OUTCOMES for cell in outcomes) <= len(outcomes) / 2:
        return False
    if "trials" in header.columns:  # A bare "user" may be either.
        return headers.names_one_user(header.title("trials")) and len(set(arms)) < len(arms)
    others = set(range(len(header.cells))) - set(header.columns.values())
    has_users = any(headers.names_one_user(str(header.cells[i])) for i in others)
    return has_users or all(all(map(numerals.is_text, header.cells_of(i))) for i in others)


def read(header: Header) -> list[Row]:
    """A row for each test, day and arm."""
    if "arm" not in header.columns:
        raise header.missing("arm")
    header.columns.pop("trials", None)
    users = [i for i, title in enumerate(header.cells) if headers.names_one_user(str(title))]
    if users:
        header.columns["user"] = users[0]
    table = _table(header)
    outcomes = table["successes"].map(lambda cell: _OUTCOMES.get(cell.strip().casefold(), -1))
    table = table.assign(successes=outcomes.astype(int), number=table.index)
    if len(unclear := table.index[table["successes"] < 0]):
        raise ConfigError(
            f"row {unclear[0]}: {header.title('successes')!r} must be 0 or 1, or yes or no"
        )
    keys = [role for role in ("test", "user") if role in table]
    if "user" in table and len(again := table.index[table.duplicated(keys)]):
        raise ConfigError(
            f"row {again[0]}: {header.title('user')!r} {table['user'][again[0]]!r} is in an "
            "earlier row too: keep one row for each user"
        )
    if "period" in table:
        table["period"] = _days(table["period"])
    names = [role for role in _NAMES if role in table]
    counts = table.groupby(names, observed=True, sort=False).agg(
        number=("number", "first"), trials=("number", "size"), successes=("successes", "sum")
    )
    return [
        Row(
            x["number"],
            trials=x["trials"],
            successes=x["successes"],
            **{k: name_of(x.get(k, "")) for k in _NAMES},
        )
        for x in counts.reset_index().to_dict("records")
    ]


def _table(header: Header) -> pd.DataFrame:
    """The columns by role, as text, indexed by row number and without empty rows."""
    width = range(len(header.cells))
    if header.sheet.name is not None:
        table = (
            pd.DataFrame(header.body, dtype=object).reindex(columns=width).fillna("").astype(str)
        )
    else:
        few = [
            header.columns[role] for role in ("test", "arm", "successes") if role in header.columns
        ]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", pd.errors.ParserWarning)
                table = pd.read_csv(
                    io.BytesIO(header.sheet.text.encode()),
                    sep=header.sheet.separator,
                    skiprows=header.row + 1,
                    names=width,
                    index_col=False,
                    dtype={i: "category" if i in few else object for i in width},
                    na_filter=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    nrows=MAX_ROWS + 1,
                )
        except (ValueError, pd.errors.ParserWarning) as error:
            raise ConfigError(f"its rows do not fit its header: {one_line(error)}") from error
    if len(table) > MAX_ROWS:
        raise ConfigError(f"has more than the limit of {MAX_ROWS:,} rows")
    table = table[list(header.columns.values())].set_axis(list(header.columns), axis=1)
    table.index += header.row + 2
    return table[(table["arm"] != "") | (table["successes"] != "")]


def _days(times: pd.Series) -> pd.Series:
    """A Unix time has 10 digits, and 3 or 6 more in smaller units."""
    if len(times) and times.iloc[:100].str.fullmatch(r"\d{10}(\d{3}|\d{6}|\.\d+)?").all():
        days = pd.to_numeric(times.str[:10], errors="coerce").floordiv(86_400).astype("category")
        return days.map(lambda x: str(pd.Timestamp(x, unit="D").date())).astype(object).fillna("")
    return times.str.replace(_TIME_OF_DAY, "", regex=True)
