import csv
import json

import bs4
import numpy as np

from pe_agents.ab_tests import estimate
from tests import helpers

SIZES = ["--remaining=20,000", "--batch=1.001"]


def write_history(path):
    won = np.random.default_rng(0).integers(10, 40, [12, 3])
    rows = [f"t{test},2000,{x}\n" for test, arms in enumerate(won) for x in arms]
    path.write_text("".join(["experiment,views,clicks\n", *rows]))


def test_allocate_gives_one_answer_in_each_format_and_row_order(tmp_path):
    rows = ["b;1.200;18", "=1+1;1.200;18", "red\x1b[31m;1.180;4"]
    (tmp_path / "one.csv").write_text("\n".join(["Variant;Seen;Clicks", *rows, "Total;3580;40"]))
    (tmp_path / "other.csv").write_text("\n".join(["Variant;Seen;Clicks", *rows[::-1]]))

    def allocate(name, form):
        flags = [f"--counts={name}.csv", f"--format={form}", "--trials_column=seen", *SIZES]
        return helpers.run("allocate", *flags, "--min_share=0.0999", cwd=tmp_path)

    as_json = allocate("one", "json")
    result = json.loads(as_json.stdout)
    given = [(arm["arm"], arm["allocation"]) for arm in result["arms"]]
    assert given == [("b", 450), ("=1+1", 451), ("red\x1b[31m", 100)]
    known = estimate([1200, 1200, 1180], [18, 18, 4])
    assert (result["policy"], result["arms"][0]["rate"]) == ("ab_test", known.rate[0])
    assert as_json.stderr.splitlines() == [
        "note: read 'Seen' as the trials, 'Clicks' as the successes, 'Variant' as the arm",
        "note: row 2: the dot in 1.200 was read as separating thousands",
        "note: row 5 is a total, and was left out",
        "note: --batch: the dot in 1.001 was read as separating thousands",
    ]

    as_csv = csv.DictReader(allocate("other", "csv").stdout.splitlines())
    given = [(row["arm"], row["allocation"]) for row in as_csv]
    assert given == [("red [31m", "100"), ("'=1+1", "451"), ("b", "450")]

    table = allocate("other", "table")
    assert table.stdout.splitlines()[3].split() == [
        *("b", "450", "45.0%", "1,200", "18", "1.41%"),
        *(f"{known.rate_low[0]:.2%}", "to", f"{known.rate_high[0]:.2%}"),
        *(f"{known.probability_best[0]:.1%}", f"{known.expected_loss[0]:.3%}"),
    ]


def test_allocate_names_a_size_that_is_no_count(tmp_path):
    flags = ["--counts=now.csv", "--remaining=20000", "--batch=2.5"]
    result = helpers.run("allocate", *flags, cwd=tmp_path, status=2)
    assert result.stderr == "error: --batch is not a whole number: '2.5'\n"


def test_allocate_takes_a_history_and_loads_no_tf_agents(tmp_path):
    write_history(tmp_path / "past.csv")
    (tmp_path / "now.csv").write_text("arm,n,wins\nA,1000,900\nB,1000,880\n")
    flags = ["--counts=now.csv", "--history=past.csv", "--trials_column=n", "--verbose", *SIZES]
    listing_imports = {"PYTHONPROFILEIMPORTTIME": "1", "TF_CPP_MIN_LOG_LEVEL": "0"}
    result = helpers.run("allocate", *flags, cwd=tmp_path, env=listing_imports)
    assert "note: this test has a rate over 50%" in result.stderr
    assert " tensorflow.python\n" in result.stderr
    assert not any(name in result.stderr for name in ("tf_agents", "reverb"))


def test_backtest_prints_a_verdict_and_its_caution_and_draws_a_plot(tmp_path):
    write_history(tmp_path / "past.csv")
    result = helpers.run("backtest", "--history=past.csv", "--repeats=20", cwd=tmp_path)
    assert all(text in result.stdout for text in ("ab_test beats equal split", "posterior"))
    report = tmp_path / "reports/backtest"
    assert (report / "backtest.png").read_bytes().startswith(b"\x89PNG")
    lifts = [float(row["lift_value"]) for row in helpers.rows(report, "backtest.csv")]
    assert 0 == lifts[0] < min(lifts[1:-1]) <= max(lifts[1:-1]) < lifts[-1]


def test_a_daily_export_on_standard_input_gives_a_decision_and_a_page(tmp_path):
    name = "<script>alert($x$)</script>"
    rows = [
        f"2026-01-0{day},{arm},5000,{won - 9 * day}"
        for day in (1, 2, 3)
        for arm, won in [("A", 150), (name, 190)]
    ]
    (tmp_path / "daily.csv").write_text("\n".join(["date,variant,visitors,conversions", *rows]))

    def allocate(*flags, **options):
        with (tmp_path / "daily.csv").open() as counts:
            return helpers.run(
                "allocate", "--counts=-", *flags, cwd=tmp_path, stdin=counts, **options
            )

    flags = ["--control=A", "--pending=1", "--report=test.html"]
    result = json.loads(allocate(*flags, "--max_loss=0.0001", "--format=json").stdout)
    assert (result["decision"]["arm"], result["decision"]["stop"]) == (name, True)
    assert result["arms"][1]["lift_low"] < 353 / 273 - 1 < result["arms"][1]["lift_high"]
    assert (result["arms"][1]["trials"], result["columns"]["period"]) == (10_000, "date")
    page = bs4.BeautifulSoup((tmp_path / "test.html").read_text(), "html.parser")
    assert page.select_one(".verdict p").text.startswith(f"Stop, and choose {name}:")
    assert not page.select("script, link")
    assert page.img["src"].startswith("data:image/png")

    assert "Go on: " in allocate(*flags, "--max_loss=0", *SIZES).stdout
    assert "is no report" in allocate("--report=daily.csv", status=2).stderr


def test_revenue_for_each_user_gives_means_a_verdict_and_a_split(tmp_path):
    rows = [
        f"{i};{'AB'[i % 2]};{(i % 50 < 2 + 2 * (i % 2)) * 20},50".replace(";0,50", ";0")
        for i in range(20_000)
    ]
    (tmp_path / "users.csv").write_text("\n".join(["user_id;variant;revenue", *rows]))
    flags = ["--counts=users.csv", "--amount_column=revenue", "--control=A", "--max_loss=0.01"]
    done = helpers.run(
        "allocate", *flags, "--planned_shares=equal", *SIZES, "--format=json", cwd=tmp_path
    )
    result = json.loads(done.stdout)
    assert [(x["non_zero"], round(x["mean"], 1), x["allocation"]) for x in result["arms"]] == [
        (400, 0.8, 0),
        (800, 1.6, 1001),
    ]
    assert result["arms"][1]["lift_low"] < 1 < result["arms"][1]["lift_high"]
    assert (result["decision"]["arm"], result["decision"]["stop"]) == ("B", True)


def test_running_totals_and_a_history_by_date_each_have_their_own_flag(tmp_path):
    days = [
        f"{day},{arm},{day}000,{day * won}" for day in (1, 2) for arm, won in [("A", 20), ("B", 30)]
    ]
    (tmp_path / "now.csv").write_text("\n".join(["day,arm,n,wins", *days]))
    past = ["x,1,A,900,20", "x,1,B,900,30", "x,2,A,800,15", "x,2,B,800,25"]
    (tmp_path / "past.csv").write_text("\n".join(["test,day,arm,n,wins", *past]))
    flags = ["--counts=now.csv", "--cumulative", "--history=past.csv", "--format=json", *SIZES]
    result = json.loads(helpers.run("allocate", *flags, cwd=tmp_path).stdout)
    assert [(x["trials"], x["successes"]) for x in result["arms"]] == [(2000, 40), (2000, 60)]
    refused = helpers.run("allocate", *flags, "--history_cumulative", cwd=tmp_path, status=2)
    assert (
        "past.csv: its counts cannot be running totals, as --history_cumulative" in refused.stderr
    )
