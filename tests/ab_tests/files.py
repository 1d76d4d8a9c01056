"""Writing a user's file, and reading it back."""

import openpyxl
import pytest

from pe_agents.ab_tests import reading


@pytest.fixture
def file(tmp_path):
    def write(content, name="counts"):
        path = tmp_path / name
        if isinstance(content, dict):
            book = openpyxl.Workbook()
            for title, rows in content.items():
                sheet = book.create_sheet(title)
                for row in rows:
                    sheet.append(row)
            book.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def read(path, **hints):
    """Each arm's trials and successes."""
    test = reading.read_counts(path, reading.Hints(**hints))
    return dict(zip(test.arms, zip(*test.seen.totals(), strict=True), strict=True))


def counts(path, test=None, **hints):
    """Trials and successes, by period if there are periods."""
    seen = reading.read_counts(path, reading.Hints(**hints), test).seen
    return [
        x.tolist() for x in ((seen.trials, seen.successes) if seen.has_periods else seen.totals())
    ]
