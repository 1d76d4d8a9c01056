"""Files with a row for each user."""

import numpy as np
import pytest

from pe_agents import ConfigError
from pe_agents.ab_tests import reading
from tests.ab_tests.files import counts, file, read  # noqa: F401 - a fixture.

USERS = "user,group,converted\n1001,control,0\n1002,treatment,1\n1003,control,1\n1004,control,0\n"
EXPECTED = {"control": (3, 1), "treatment": (1, 1)}


def table(header, row, count=400):
    return "\n".join([header, *map(row, range(count))])


def revenue(cells, separator=";"):
    rows = [("user_id", "arm", "revenue"), *((i, "AB"[i % 2], x) for i, x in enumerate(cells))]
    return "\n".join(separator.join(map(str, row)) for row in rows)


def amounts(path, **hints):
    seen = reading.read_counts(path, reading.Hints(amount="revenue", **hints)).seen
    return np.array([seen.trials, seen.successes, *seen.amounts]).squeeze()


@pytest.mark.parametrize(
    "content",
    [
        USERS,
        USERS.replace("user,", "User ID,").replace(",0", ",False").replace(",1\n", ",TRUE\n"),
        USERS.replace("1003,control", "1003,control "),
        f"An export\n\n{USERS}\n".replace(",", ";").replace("\n", "\r\n").encode("utf-16"),
        "group,converted\ncontrol,no\ntreatment,yes\ncontrol,yes\ncontrol,no",
        {"S": [row.split(",") for row in USERS.split()]},
    ],
)
def test_users_are_counted_by_arm(content, file):
    assert read(file(content)) == EXPECTED


@pytest.mark.parametrize(
    ("time", "date_format"),
    [
        ("2026-01-0{} 0{}:30:00.5", None),
        ("1767{}00000", None),
        ("4605{}.{}5", None),
        ("1767{}0000{}000", None),
        ("0{}/01/2026 0{}:30", "%d/%m/%Y %H:%M"),
        ("0{}/01/2026 0{}:30", "%d/%m/%Y"),
    ],
)
def test_users_times_become_days(time, date_format, file):
    rows = [f"{i},{time.format(1 + i // 4, i)},{'AB'[i % 2]},{int(i == 7)}" for i in range(8)]
    path = file("\n".join(["user_id,timestamp,group,converted", *rows]))
    assert counts(path, date_format=date_format) == [[[2, 2], [2, 2]], [[0, 0], [0, 1]]]
    assert counts(path, period="") == [[4, 4], [0, 1]]


def test_users_are_never_running_totals(file):
    days = np.repeat([1, 2, 3], [4, 8, 12])
    path = file(table("user_id,day,arm,converted", lambda i: f"{i},{days[i]},{'AB'[i % 2]},0", 24))
    assert counts(path)[0] == [[2, 2], [4, 4], [6, 6]]


@pytest.mark.parametrize("title", ["uid", "email", "user_id", "Konto"])
def test_a_user_with_several_rows_is_refused_under_any_title(title, file):
    header = f"session_id,{title},variant,converted"
    path = file(table(header, lambda i: f"s{i},u{i % 20},{'AB'[i % 2]},{int(i < 40)}"))
    with pytest.raises(ConfigError, match=f"row 22: '{title}' 'u0' is in an earlier .* --user_col"):
        read(path)
    assert read(path, user="session_id") == read(path, user="") == {"A": (200, 20), "B": (200, 20)}


def test_a_column_that_repeats_across_arms_names_no_user(file):
    path = file(table("uid,city,arm,converted", lambda i: f"{i},c{i % 21},{'AB'[i % 2]},0"))
    assert read(path) == {"A": (200, 0), "B": (200, 0)}


@pytest.mark.parametrize(
    ("header", "row", "flag", "hints"),
    [
        (
            "user_id,version,group,converted",
            "{i},v{third},{arm},{won}",
            "--arm_column",
            {"arm": "group"},
        ),
        (
            "userid,version,rounds,came_back",
            "{i},{arm},{i},{won}",
            "--successes_column",
            {"successes": "came_back"},
        ),
        ("segment,visit,conversion", "{arm},1,{won}", "--trials_column= ", {"trials": ""}),
        ("segment,visit,conversion", "{arm},{won},{won}", "--trials_column= ", {"trials": ""}),
        (
            "user_id,arm,sessions,converted",
            "{i},{arm},3,{won}",
            "--trials_column= ",
            {"trials": ""},
        ),
        (
            "user_id,date,timestamp,arm,converted",
            "{i},1,{i},{arm},{won}",
            "--period_column",
            {"period": "date"},
        ),
    ],
)
def test_the_error_names_the_flag_that_mends_it(header, row, flag, hints, file):
    path = file(
        table(header, lambda i: row.format(i=i, arm="AB"[i % 2], third=i % 3, won=int(i < 40)))
    )
    with pytest.raises(ConfigError, match=flag):
        read(path)
    assert read(path, **hints) == {"A": (200, 20), "B": (200, 20)}


def test_few_conversions_a_day_do_not_turn_visitors_into_ids(file):
    rows = "2026-03-02,A,207,0\n2026-03-02,B,205,1\n2026-03-03,A,200,1\n2026-03-03,B,199,0"
    assert read(file(f"date,variant,visitor,conversion\n{rows}")) == {"A": (407, 1), "B": (404, 1)}


@pytest.mark.parametrize(
    "content",
    [
        revenue([0, 1234.5, 0.5, 0, 2]),
        revenue(["0,00", "1.234,50", "0,50", "0,00", "2,00"]),
        revenue(["$0", '"$1,234.50"', "$.50", "$0", "$2"], ","),
        revenue(["0 €", "1\u202f234,5\xa0€", "0,5 €", "0 €", "2 €"]),
        revenue(["", "1.2345E+03", 0.5, "NULL", 2]),
        {
            "S": [
                ["uid", "arm", "revenue"],
                *zip(range(5), "ABABA", [0, 1234.5, 0.5, 0, 2], strict=True),
            ]
        },
    ],
)
def test_amounts_as_people_write_them(content, file):
    assert amounts(file(content)).tolist() == [[3, 2], [2, 1], [2.5, 1234.5], [4.25, 1234.5**2]]


def test_a_mark_that_could_be_either_is_settled_by_a_flag(file):
    path = file(revenue([0, "1,250", 30, 0]))
    with pytest.raises(ConfigError, match=r"row 3: the mark in 1,250 .* --decimal"):
        amounts(path)
    assert [amounts(path, decimal=mark)[2, 1] for mark in ".,"] == [1250, 1.25]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (revenue([0, 5, -3, 0]), "row 4: 'revenue' must be a number from 0 .* not '-3'"),
        (revenue([0, "1.5", "2,5", "3.5"]), "row 4: .* spelled like the others"),
        (revenue([0, "$5", "€5", 0]), "row 4: .* not '€5'"),
        (revenue([0, "inf", "1e99", 0]), "row 3: "),
        (revenue([0, 5, "", 0]), "row 4: 'revenue' is blank"),
        ("arm,visitors,revenue\nA,900,5000\nB,900,6000", "amounts need a row for each user"),
        ("day,arm,revenue\n1,A,50\n1,B,60\n2,A,55\n2,B,70", "amounts need a row for each user"),
    ],
)
def test_what_is_no_users_amount_is_refused(content, message, file):
    with pytest.raises(ConfigError, match=message):
        amounts(file(content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{USERS}1002,control,0", "row 6: 'user' '1002' is in an earlier row"),
        (
            USERS + "".join(f"{i},control,0\n" for i in range(9)) + "9,control,",
            "row 15: .* not ''$",
        ),
        (USERS.replace("user,", "user_id,") + "Total,,2", "row 6: the arm has no name"),
        ("user_id,country,converted\n1,US,0\n2,DE,1", "--arm_column"),
        (f"{USERS}7,control,0,1", "do not fit its header"),
        (revenue([0, 5, 0, 7]), "--amount_column"),
        (revenue([0, 2, 0, 1]).replace("revenue", "orders"), "row 3: .* --amount_column"),
    ],
)
def test_what_could_be_misread_is_refused(content, message, file):
    with pytest.raises(ConfigError, match=message):
        counts(file(content))


@pytest.mark.parametrize("slip", ["Control", "control.", "\uff43ontrol"])
def test_a_name_that_is_nearly_another_is_an_arm_only_if_they_ran_side_by_side(slip, file):
    with pytest.raises(ConfigError, match=f"'control' and '{slip}' may be one arm"):
        read(file(f"{USERS}1005,{slip},0"))
    test = reading.read_counts(file(f"{USERS}1005,{slip},0\n1006,{slip},0"), reading.Hints())
    assert test.notes == [f"'control' and '{slip}' were read as different arms"]
