"""A CSV, TSV or xlsx file as rows of cells."""

import csv
import io
import itertools
import warnings
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import bs4

from pe_agents.errors import ConfigError, one_line, suggestion

_SEPARATORS = ",;\t|"
MAX_TABLE_BYTES, MAX_USERS_BYTES = 10_000_000, 500_000_000
_MAX_UNPACKED_BYTES, _MAX_CELLS = 50_000_000, 20_000_000
_FIRST_ROWS = 1_000
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


class Sheet(NamedTuple):
    """One way to read a file: a sheet of a workbook, or text split at one separator."""

    name: str | None
    rows: list[list[Any]]  # A workbook's numbers stay numbers. An empty cell is "".
    fault: str | None = None  # What stopped the reading, after the last of `rows`.
    text: str = ""  # Of a text file, `rows` are only the first until `whole` is called.
    separator: str = ""

    def whole(self) -> "Sheet":
        if len(self.text) > MAX_TABLE_BYTES:
            raise ConfigError(f"is past the limit of {MAX_TABLE_BYTES / 1e6:g} MB for counts")
        sheet = _split(self.text, self.separator) if self.separator else self
        if sheet.fault:
            raise ConfigError(sheet.fault)
        return sheet


def read(path: Path, sheet_name: str | None) -> list[Sheet]:
    """The kind of file is told from its content, not its name. "-" is standard input."""
    try:
        with open(0 if str(path) == "-" else path, "rb") as file:
            data = file.read(MAX_USERS_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}") from error
    if len(data) > MAX_USERS_BYTES:
        raise ConfigError(f"is larger than the limit of {MAX_USERS_BYTES / 1e6:g} MB")
    if data.startswith(_ZIP):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # A sound workbook may warn of its styles.
                return _workbook(data, sheet_name)
        except ConfigError:
            raise
        except Exception as error:  # A damaged one can raise nearly anything.
            raise ConfigError(f"is not a readable xlsx file ({one_line(error)})") from error
    if data.startswith(_OLD_EXCEL):
        raise ConfigError("is an old or encrypted Excel file: save it as plain xlsx, or as CSV")
    if sheet_name is not None:
        raise ConfigError("is not a workbook, so --sheet does not apply")
    text = (
        bs4.UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup if data else ""
    )
    if text is None or "\0" in text:
        raise ConfigError("is not text in UTF-8, UTF-16 or Windows-1252: save it as UTF-8")
    start = text[: MAX_TABLE_BYTES // 10]
    return [_split(start, x, _FIRST_ROWS)._replace(text=text) for x in _SEPARATORS]


def _split(text: str, separator: str, most: int | None = None) -> Sheet:
    # Strict, or a quote left open would swallow the rows below it.
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows, fault = [], None
    try:
        for row in itertools.islice(reader, most):
            rows.append([cell.strip() for cell in row])
    except csv.Error as error:
        fault = f"row {len(rows) + 1}: check its quotation marks ({error})"
    return Sheet(None, rows, fault, text, separator)


def _workbook(data: bytes, sheet_name: str | None) -> list[Sheet]:
    import openpyxl

    unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
    if unpacked > _MAX_UNPACKED_BYTES:
        raise ConfigError(f"unpacks to more than the limit of {_MAX_UNPACKED_BYTES / 1e6:g} MB")
    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    if sheet_name is not None and sheet_name not in book.sheetnames:
        raise ConfigError(f"has no sheet {sheet_name!r}{suggestion(sheet_name, book.sheetnames)}")
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    sheets, room = [], _MAX_CELLS
    for sheet in visible if sheet_name is None else [book[sheet_name]]:
        sheet.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.
        sheets.append(Sheet(sheet.title, []))
        for row in sheet.iter_rows(values_only=True):
            if (room := room - len(row) - 1) < 0:
                raise ConfigError(f"spans more than the limit of {_MAX_CELLS:,} cells")
            cells = ("" if x is None else x for x in row)
            sheets[-1].rows.append([x.strip() if isinstance(x, str) else x for x in cells])
    return sheets
