"""The files that analytics tools and ad platforms really give."""

import datetime

import pytest

from pe_agents import ConfigError
from pe_agents.ab_tests import reading
from pe_agents.ab_tests.reading.headers import Hints
from tests.ab_tests.files import counts, file, read  # noqa: F401 - a fixture.

DAILY = (
    "date,variant,visitors,conversions\n{1},A,1000,22\n{1},B,900,31\n{0},A,1000,20\n{0},B,1000,30\n"
)
BY_DAY = [[[1000, 1000], [1000, 900]], [[20, 30], [22, 31]]]


def test_a_name_in_utf8_stays_as_typed(file):
    assert list(read(file("arm,n,wins\n€5 off,9,1\nB,9,2"))) == ["€5 off", "B"]


@pytest.mark.parametrize(
    "days",
    [
        ("2026-01-31", "2026-02-01"),
        ("31/01/2026", "01/02/2026"),
        ("1/31/26", "2/1/26"),
        ("01.02.2026", "02.02.2026"),
        ('"Jan 31, 2026"', '"Feb 1, 2026"'),
        ("31 January 2026", "1 February 2026"),
        ("20260131", "20260201"),
        ("2026-01-31T00:00:00Z", "2026-02-01T00:00:00Z"),
        ("Week 9", "Week 10"),
        ("2025-W52", "2026-W1"),
        ("9", "10"),
        ("Week 52", "Week 1"),
        ("Mar 2", "Mar 3"),
        ("31 Dec", "1 Jan"),
        ("31.1.", "1.2."),
    ],
)
def test_dates_as_people_spell_them_become_periods_in_order(days, file):
    assert counts(file(DAILY.format(*days))) == BY_DAY


def test_a_workbooks_dates_and_a_daily_tables_totals(file):
    first, second = datetime.datetime(2026, 1, 1), datetime.datetime(2026, 1, 2)
    rows = [["Day", "Arm", "Users", "Clicks"], [first, "A", 1000, 20], [first, "B", 1000, 30]]
    rows += [[first, "Total", 2000, 50], [second, "A", 1000, 22], [second, "B", 900, 31]]
    path = file({"S": [*rows, ["Total", None, 3900, 103]]})
    assert counts(path) == BY_DAY
    assert reading.read_counts(path, Hints()).periods == ["2026-01-01", "2026-01-02"]


def test_flags_settle_what_is_ambiguous(file):
    unclear = file(DAILY.format("02/01/2026", "01/02/2026"))
    with pytest.raises(ConfigError, match="--date_format"):
        counts(unclear)
    assert counts(unclear, date_format="%d/%m/%Y") == BY_DAY
    growing = file("day,arm,n,wins\n1,A,1000,20\n1,B,1000,30\n2,A,2000,42\n2,B,1900,61")
    with pytest.raises(ConfigError, match="--cumulative or --nocumulative"):
        counts(growing)
    assert counts(growing, cumulative=True) == BY_DAY
    assert counts(growing, cumulative=False)[0][1] == [2000, 1900]
    two = file("experiment_key,arm,n,wins\nx,A,9,1\nx,B,9,2\ny,C,8,3\ny,D,8,4")
    with pytest.raises(ConfigError, match="choose one with --test"):
        counts(two)
    assert counts(two, test="y") == [[8, 8], [3, 4]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "variant,subscribers,orders,total\nA,10000,200,19800\nB,10000,260,32740",
            "--trials_column",
        ),
        ("variant,fans,orders,total\nA,10000,200,19800\nB,10000,260,32740", "--trials_column"),
        (
            "day,arm,n,wins\n1,A,1000,20\n1,B,990,9\n2,A,1100,22\n2,B,999,8\n3,A,1200,25",
            "--cumulative",
        ),
        ("day,arm,enrolled,wins\n1,A,90,1\n1,B,80,0\n2,A,70,0\n2,B,90,1", "--trials_column"),
        ("day,arm,n,wins\n30,A,9,1\n30,B,9,1\n31,A,9,1\n1,A,9,1", "have no years"),
        (
            "arm,n,conversions\nA,90000,18.992\nB,90000,25.5",
            "18.992 .* other counts have fractions",
        ),
        ("arm,n,wins\nA,900,9\nB,900,9\nTotal: 50% off,900,9", "correct, remove or rename"),
        ("day,visitors,conversions\nMon,1000,20\nTue,1000,30", "--arm_column"),
        ("day,arm,n,wins\n1,A,9,1\n2,B,9,1\n3,A,9,1", "no two arms ever ran in the same period"),
        (DAILY.format("2026-01-31", "2026-02-31"), "'2026-02-31' is no date"),
        (DAILY.format("2026-01-31", "2026-01-31"), "the arm 'A' is in row 2 too"),
        (DAILY.format(1, 2).replace("date", "Datum"), "if dates, name their --period_column"),
        ("day,arm,n,wins\n1,A a,9,1\n1,B,9,1\n2,A\xa0a,8,1\n2,B,8,1", "may be one arm"),
    ],
)
def test_what_could_be_misread_is_refused(content, message, file):
    with pytest.raises(ConfigError, match=message):
        counts(file(content))


def test_headlines_may_differ_in_their_capitals_alone(file):
    content = DAILY.format(1, 2).replace(",A,", ",Buy now,").replace(",B,", ",BUY NOW,")
    assert counts(file(content)) == BY_DAY


def test_days_are_no_arms(file):
    path = file("day,cell,visitors,conversions\nMon,1,1000,20\nTue,2,1000,30")
    assert read(path) == {"1": (1000, 20), "2": (1000, 30)}


@pytest.mark.parametrize(("day", "notes"), [(1, 0), (2, 1)])
def test_totals_from_different_dates_are_noted(day, notes, file):
    path = file(f"day,arm,n,wins\n1,A,1000,20\n{day},B,1000,30")
    assert sum("dates differ" in x for x in reading.read_counts(path, Hints()).notes) == notes


def test_a_history_may_be_by_day_or_by_user(file):
    def history(content):
        tests = reading.read_history(file(content), Hints()).tests
        return {name: [x.trials.tolist(), x.successes.tolist()] for name, x in tests.items()}

    daily = (
        "experiment_id,date,variation_key,users,clicks\nx,1,a,9,1\nx,1,b,9,2\nx,2,a,8,3\nx,2,b,7,0"
    )
    assert history(daily) == {"x": [[[9, 9], [8, 7]], [[1, 2], [3, 0]]]}
    users = "test,user,group,converted\nx,7,a,0\nx,8,b,1\nx,9,a,1\ny,7,a,0"
    assert history(users) == {"x": [[[2, 1]], [[1, 1]]], "y": [[[1]], [[0]]]}
    with pytest.raises(ConfigError, match="--arm_column"):
        history(daily.replace("variation_key", "other"))


def test_an_ad_platforms_export_is_read_with_notes(file):
    rows = ["A,1000,18.99", "B,900,", "(not set),100,4", "Total,1987,23", "Total: Account,9000,400"]
    test = reading.read_counts(file("\n".join(["Ad,Users,Conversions", *rows])), Hints())
    assert (test.arms, [x.tolist() for x in test.seen.totals()]) == (
        ["A", "B"],
        [[1000, 900], [19, 0]],
    )
    assert test.notes == [
        "row 2, and any like it: a fraction of 'Conversions' was rounded",
        "row 3, and any like it: a blank 'Conversions' was read as 0",
        "row 5 is a total unlike the rows' sum, and was left out",
        "row 6 is a total unlike the rows' sum, and was left out",
        "'(not set)' is no arm, and was left out",
    ]
    assert test.columns == {"trials": "Users", "successes": "Conversions", "arm": "Ad"}


def test_running_totals_may_end_for_a_dropped_arm(file):
    path = file("day,arm,n,wins\n1,A,100,2\n1,B,90,9\n2,A,150,3\n2,B,99,9\n3,A,300,7")
    assert counts(path, cumulative=True)[0] == [[100, 90], [50, 9], [150, 0]]


@pytest.mark.parametrize("total", [" --,Total: Account,9000,300", "2026-01-01,,3900,103"])
def test_a_daily_ad_exports_summary_row_is_left_out(total, file):
    assert counts(file(DAILY.format("2026-01-01", "2026-01-02") + total)) == BY_DAY


def running_totals(trials):
    rows = (
        f"2026-03-{day + 1:02},{arm},{n},{n // 50}" for day, n in enumerate(trials) for arm in "AB"
    )
    return "\n".join(["date,arm,visitors,conversions", *rows])


@pytest.mark.parametrize(
    "days",
    [
        [*range(1000, 8000, 1000), *range(7000, 14_000, 1000)],  # One is flat.
        [*range(0, 14_000, 1000)],
        [*range(1000, 8000, 1000), 6900, *range(8000, 14_000, 1000)],  # One is revised down.
        [12_000, 13_000],
    ],
)
def test_running_totals_are_never_summed_unasked(days, file):
    path = file(running_totals(days))
    for hints in ({}, {"period": ""}):
        with pytest.raises(ConfigError, match="--cumulative or --nocumulative"):
            read(path, **hints)
        assert read(path, cumulative=True, **hints) == {"A": (13_000, 260), "B": (13_000, 260)}
    assert read(path, cumulative=False)["A"][0] == sum(days)


@pytest.mark.parametrize("days", [[0, 1000, 1000, 1000], [900, 1100, 1000, 1200, 700, 1000]])
def test_daily_counts_need_no_flag(days, file):
    assert read(file(running_totals(days)))["A"][0] == sum(days)


def test_counts_that_keep_falling_are_no_running_totals(file):
    with pytest.raises(ConfigError, match="cannot be running totals"):
        read(file(running_totals([1000, 900, 1000, 800])), cumulative=True)


@pytest.mark.parametrize("days", [("2026-01-31", "2026-02-01"), ("02/01/2026", "01/02/2026")])
def test_dates_are_summed_over_on_request(days, file):
    assert counts(file(DAILY.format(*days)), period="") == [[2000, 1900], [42, 61]]


def test_a_weekday_says_which_of_two_numbers_is_the_month(file):
    path = file(DAILY.format("Mon 2/3/2026", "Wed 1/4/2026"))
    assert counts(path) == BY_DAY
    assert counts(file(DAILY.format("Sun 1/4/2026", "Tue 2/3/2026"))) == BY_DAY


def test_weeks_go_on_past_the_new_year(file):
    rows = [f"{week},{arm},900,{9 + week % 2}" for week in (51, 52, 1, 2) for arm in "AB"]
    for order in (rows, rows[::-1]):
        test = reading.read_counts(file("\n".join(["week,arm,n,wins", *order])), Hints())
        assert test.periods == ["51", "52", "1", "2"]


@pytest.mark.parametrize("name", ["$multiple", "__multiple__"])
def test_users_who_saw_several_arms_are_no_arm(name, file):
    path = file(f"variant,users,conversions\nA,900,20\nB,900,25\n{name},40,30")
    test = reading.read_counts(path, Hints())
    assert (test.arms, test.notes) == (["A", "B"], [f"{name!r} is no arm, and was left out"])


SEGMENTS = (
    "day,country,arm,n,wins\n1,US,A,600,15\n1,DE,A,400,5\n1,US,B,1000,30\n"
    "2,US,A,1000,22\n2,US,B,500,20\n2,,B,400,11\n"
)


def test_segments_are_summed_on_request(file):
    with pytest.raises(ConfigError, match=r"row 3: the arm 'A' is in row 2 too: .* --sum_segments"):
        counts(file(SEGMENTS))
    assert counts(file(SEGMENTS), sum_segments=True) == BY_DAY
    assert "the same mix" in reading.read_counts(file(SEGMENTS), Hints(sum_segments=True)).notes[0]
    assert counts(file(f"{SEGMENTS}1,US,Total,1600,45"), sum_segments=True) == BY_DAY


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,DE,A,400,5", "row 8: the arm 'A' is in row 3 too"),
        ("1,All countries,A,1000,20", "row 8: .* a total of its segments"),
        ("1,,A,1000,20", "row 8: .* a total of its segments"),
    ],
)
def test_no_segment_counts_twice(row, message, file):
    with pytest.raises(ConfigError, match=message):
        counts(file(SEGMENTS + row), sum_segments=True)
