import zipfile

import pytest

from pe_agents import ConfigError
from pe_agents.ab_tests import reading
from pe_agents.ab_tests.reading import numerals
from pe_agents.ab_tests.reading.headers import Hints
from tests.ab_tests.files import file, read  # noqa: F401 - a fixture.

CLEAN = "arm,trials,successes\nCafé,1234,56\nB,2000,70\n"
EXPECTED = {"Café": (1234, 56), "B": (2000, 70)}
ROWS = [["Variant", "Visitors", "Conversions"], ["Café", 1234, 56], ["B", "2,000", 70.0]]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(code) for code in ("utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", "\n,,\n", ",\n")),
        CLEAN.replace("1234", '"1,234"'),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("56", "56,").replace("70", "70,"),
        f'Spring test, week 2\n"Visitors:",3234,Conversions:,126\n\n{CLEAN}',
        f"sep=;\n{CLEAN.replace(',', ';').replace('1234', '1.234')}",
        f"{CLEAN}Total,3234,126\nExported on Monday\n",
        f"{CLEAN},3234,126\n",
        f"{CLEAN},3234,126,Grand total\n",
        f"{CLEAN}Total: Campaigns,3234,126\nTotal (account),3234,126\n",
        CLEAN.replace("Café", "All users,3234,126\nCafé"),
        "Order,arm,No. of users,no_click,clicked,Total ($)\n1,Café,1234,0,56,9\n2,B,2000,0,70,9\n",
        "Experiment name,Experiment ID,arm,n,wins\nx,1,Café,1234,56\nx,1,B,2000,70\n",
        f"{CLEAN}\nExported on Monday\n",
        "arm,trials,successes\nGrand total:,3234,126\nCafé,1234,56\nB,2000,70\n",
        "CONVERSIONS,Conversion %,# of Visitors,Variant name\n56,4.5%,1234,Café\n70,3.5%,2000,B\n",
        "test,name,variant,numUsers,clicks\nt,x,Café,1234,56\nt,x,B,2000,70\n",
        ",impressions,clicks,ctr\nCafé,1234,56,0.045\nB,2000,70,0.035\n",
        {"Notes": [["Read me"]], "Data": [["A title"], [], *ROWS, ["Total", 3234, 126]]},
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(content, file):
    assert read(file(content)) == EXPECTED


def test_names_like_totals_are_arms_unless_they_sum_up(file):
    assert len(read(file(f"{CLEAN}Total Recall,50,1\nAll in,50,2\n"))) == 4


def test_a_doubtful_reading_is_noted(file):
    notes = reading.read_counts(file(f"{CLEAN}\narm,trials,successes\nC,12.333,5"), Hints()).notes
    assert notes == [
        "row 5 repeats the header; the rows below it count too",
        "row 6: the dot in 12.333 was read as separating thousands",
    ]


def test_rows_that_are_left_out_are_noted(file):
    assert reading.read_counts(file(f"{CLEAN}Total,3234,126\nby Monday\n"), Hints()).notes == [
        "row 5 has no counts, and was left out: 'by Monday'",
        "row 4 is a total, and was left out",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{CLEAN}C,10,11\n", "row 4: 11 successes are more than the 10 trials"),
        (f"{CLEAN}C,,1\n", "row 4: 'trials' is blank"),
        (f"{CLEAN}C\n", "row 4: 'trials' is blank"),
        (f"{CLEAN}C,10,-1\n", "row 4: 'successes' is negative"),
        (f"{CLEAN}C,10,4.5%\n", "row 4: 'successes' is not a whole number: '4.5%'"),
        (f"{CLEAN}B,10,1\n", "row 4: the arm 'B' is in row 3 too"),
        (f"{CLEAN},10,1\n", "row 4: the arm has no name"),
        (f"{CLEAN}C,1,000,1\n", "row 4: it has 4 fields and the header 3"),
        ("arm,trials,wins,note\nA,5,1,\nB,1,000,1,\n", "row 3: it has 5 fields"),
        ("arm,trials,wins,note\nA,9,000,1,\nB,1,000,1,\n", "row 2: it has 5 fields"),
        ('arm,trials,wins,note\nA,5,1,"open\nB,5,1,\n', "row 2: check its quotation marks"),
        (
            f"{CLEAN}Total,3000,126\n",
            "row 4: it is called 'Total', but the other rows sum to 3,234",
        ),
        (f"{CLEAN}Yhteensä,3234,126\n", "'Yhteensä' is the sum of the rows above"),
        ("arm,Visitors,Sessions,wins\nA,5,6,1\n", "'Visitors' and 'Sessions' .* --trials_column"),
        ("arm,trials,yes\nA,5,1\n", "row 1: there is no column for the successes .* --successes_"),
        ("arm,sent,No response\nA,5,1\n", "no column for the successes"),
        ("arm,User ID,Order ID\nA,5,1\n", "no column for the successes"),
        ("price,sent,opens,status\n$9,5,1,on\n", "no column for the arm"),
        ("arm,visitors,clicks,note\nA,12,005,3\n", "row 2: 'clicks' is not a whole number"),
        (f"{CLEAN}Average,1617,63\n", "row 4: 'Average' looks like no arm"),
        ("trials,wins\n5,1\n", "no column for the arm"),
        ("test,arm,trials,wins\nx,A,5,1\ny,B,5,1\n", "'y' is a second test"),
        ("arm,trials,successes\n", "no counts below the header"),
        ("", "is empty"),
        (bytes(range(256)), "is not text"),
        (b"PK\x03\x04 and no more", "not a readable xlsx file"),
        (b"\xd0\xcf\x11\xe0", "old or encrypted Excel file"),
        ({"S": [*ROWS, ["C", 1.234, 1]]}, "row 4: 'Visitors' must be a whole number"),
        ({"S": [*ROWS, ["C", True, 1]]}, "row 4: .* not True"),
        ({"May": ROWS, "June": ROWS}, "'May' and 'June' each hold counts: .* --sheet"),
        pytest.param(CLEAN + "\n" * 10**7, "past the limit of 10 MB", id="large"),
        pytest.param(CLEAN + "".join(f"{i},5,1\n" for i in range(999)), "1,000 arms", id="arms"),
    ],
)
def test_what_is_ambiguous_or_impossible_is_refused_with_its_row(content, message, file):
    with pytest.raises(ConfigError, match=message):
        read(file(content))


def test_a_small_workbook_that_unpacks_to_a_large_one_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "large.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", " " * 10**8)
    with pytest.raises(ConfigError, match="unpacks to more than the limit of 50 MB"):
        read(tmp_path / "large.xlsx")


def test_flags_choose_columns_and_sheets(file):
    funnel = file("ad,Impressions,Clicks,Orders\nA,900,50,4\n")
    assert read(funnel, successes="clicks") == {"A": (900, 50)}
    assert read(funnel, trials="clicks") == {"A": (50, 4)}
    with pytest.raises(ConfigError, match="no column 'Sales' among"):
        read(funnel, successes="Sales")
    assert read(file({"May": ROWS[:2], "June": ROWS}), sheet="June") == EXPECTED


@pytest.mark.parametrize(
    "text",
    ["1234567", "1,234,567", "1.234.567,00", "1 234 567", "1\u202f234\u202f567", "1'234'567",
     "12,34,567", "1234567.0", "1,234,567.00", "1.234567E+06", "+1234567", "１２３４５６７"],
)  # fmt: skip
def test_number_spellings(text):
    assert numerals.count("n", text) == 1_234_567


@pytest.mark.parametrize(
    "text",
    [
        "1,23",
        "12.5",
        "0.123",
        "1,234.567",
        "1234.000",
        "1.23E+06",
        "1.2k",
        "n/a",
        "(5)",
        "10²",
        "inf",
    ],
)
def test_what_is_no_count(text):
    with pytest.raises(ConfigError):
        numerals.count("n", text)


@pytest.mark.parametrize("title", ["arm", "page"])
@pytest.mark.parametrize("total", ["x,Total,30,3", "x Total,,30,3"])
def test_a_past_tests_total_is_no_arm_and_no_test(title, total, file):
    content = f"test,{title},views,clicks\nx,A,10,1\nx,B,20,2\n{total}"
    (test,) = reading.read_history(file(content), Hints()).tests.values()
    assert test.trials.tolist() == [[10, 20]]


def test_a_history_is_grouped_by_test_without_its_totals(file):
    rows = ["x,A,10,1", "y,A,30,3", "x,B,20,2", "x,Total,30,3", "y,B,40,4", "Total,,100,10"]
    history = reading.read_history(file("\n".join(["test_id,arm,views,clicks", *rows])), Hints())
    trials = {name: test.trials[0].tolist() for name, test in history.tests.items()}
    assert (trials, len(history.notes)) == ({"x": [10, 20], "y": [30, 40]}, 2)
    with pytest.raises(ConfigError, match="no column for the test"):
        reading.read_history(file(CLEAN), Hints())
    with pytest.raises(ConfigError, match="row 3: the test has no name"):
        reading.read_history(file("test,views,clicks\nx,10,1\n,20,1\n"), Hints())
