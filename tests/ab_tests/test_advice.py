import csv

import bs4
import numpy as np
import pytest

from pe_agents import ConfigError
from pe_agents.ab_tests import advice, page, reading, rendering
from pe_agents.ab_tests.observations import Observations
from tests.ab_tests.files import file  # noqa: F401 - a fixture.

TIED = "arm,n,wins\ncontrol,20000,100\ntest,20000,104\n"
CLEAR = "arm,n,wins\nA,{},1000\nB,50000,1300\n"


def advise(path, **question):
    return advice.advise(reading.read_counts(path, reading.Hints()), advice.Question(**question))


@pytest.mark.parametrize("row", ["new,0,0", "stray,2,0", "stray,2,2"])
def test_an_arm_without_evidence_does_not_end_the_test(row, file):
    found = advise(file(TIED + row), max_loss=0.00005, control="control")
    assert rendering.verdict(found).startswith("Go on: test leads")
    assert abs(found.arms["lift"][2]) < 0.06
    assert "had too few trials to be chosen" in found.caveats[0]


def test_adding_an_arm_with_next_to_no_trials_never_makes_it_the_choice():
    rng, named = np.random.default_rng(0), 0
    for _ in range(300):
        periods, arms = rng.choice([1, 1, 3, 7]), rng.integers(2, 6)
        trials = np.rint(10 ** rng.uniform(2, 6, [periods, arms + 1])).astype(int)
        rate = rng.choice([0.001, 0.02, 0.3, 0.9, 0.99])
        successes = rng.binomial(trials, rate ** rng.lognormal(0, 0.03, arms + 1))
        trials[:, -1] = successes[:, -1] = 0
        trials[-1, -1] = few = rng.integers(0, 21)
        successes[-1, -1] = rng.choice([0, few // 2, few])
        sizes = rng.lognormal(3, 0.1, arms + 1) * np.append(np.ones(arms), rng.choice([1, 1000]))
        amounts = (
            np.array([successes * sizes, successes * sizes**2]) if rng.random() < 0.3 else None
        )
        seen = Observations(trials, successes, amounts, periods > 1)
        names = [*"BCDEF"[:arms], "A new one"]
        question = advice.Question(max_loss=1, steady=True, lower_is_better=rng.random() < 0.3)
        choice = advice.advise(reading.OneTest("", names, [], seen, [], {}), question).decision.arm
        assert choice != "A new one"
        named += choice is not None
    assert named > 250


@pytest.mark.parametrize("rows", ["A,10,3", "A,6000,0\nB,6000,0", "A,6000,90\nB,3,3"])
def test_there_is_no_stop_without_two_arms_that_have_evidence(rows, file):
    found = advise(file(f"arm,n,wins\n{rows}"), max_loss=1)
    assert found.decision.stop is False
    assert rendering.verdict(found).startswith("Go on: two arms must")


def test_totals_from_unequal_traffic_get_a_verdict_only_if_rates_are_steady(file):
    path = file(CLEAR.format(90_000))
    with pytest.raises(ConfigError, match=r"by date \(--period_column\), or pass --steady"):
        advise(path, max_loss=0.0001)
    found = advise(path, max_loss=0.0001, steady=True)
    assert (found.decision.arm, found.decision.stop) == ("B", True)
    assert "traffic was unequal" in found.caveats[0]


def test_lower_is_better_chooses_the_other_arm(file):
    found = advise(file(CLEAR.format(50_000)), max_loss=0.0001, lower_is_better=True)
    assert rendering.verdict(found).startswith("Stop, and choose A")


@pytest.mark.parametrize("plan", ["equal", "A=50,B=50", "B: 0.5, A: 0.5", "A=50%,B=50%"])
def test_traffic_far_from_its_plan_stops_any_verdict(plan, file):
    # χ² is 9.9 for the first and 11.96 for the second, and chance passes 10.83 once in 1,000.
    near, far = (
        advise(file(CLEAR.format(trials)), max_loss=0.0001, planned_shares=plan)
        for trials in (51_000, 51_100)
    )
    assert (near.decision.stop, far.decision.stop, far.decision.arm) == (True, False, None)
    assert rendering.verdict(far).startswith("No verdict: A had 50.54% of the trials, where 50.00%")
    assert list(far.arms) == ["arm", "trials", "successes"]


def test_a_batch_that_would_fail_the_next_check_of_the_split_says_so(file):
    path, plan = file(TIED), {"planned_shares": "equal", "lower_is_better": True}
    assert not advise(path, **plan).caveats
    assert "drop that flag" in advise(path, **plan, remaining=900, batch=100).caveats[0]


def test_revenue_is_shown_as_it_was_read_and_a_lift_is_the_ratio_of_the_means(file):
    rows = (f"{i},{'AB'[i % 2]},{(i < 40) * (5 + 100 * (i % 2))}" for i in range(2000))
    path = file("\n".join(["user_id,arm,revenue", *rows]))
    test = reading.read_counts(path, reading.Hints(amount="revenue"))
    found = advice.advise(test, advice.Question(control="A"))
    assert rendering.cells(found)["amount"].tolist() == ["100.00", "2,100.00"]
    assert found.arms["lift"][1] == pytest.approx(found.arms["rate"][1] / found.arms["rate"][0] - 1)


def test_a_plan_may_be_unequal_and_a_name_may_hold_a_comma(file):
    path = file('arm,n,wins\n"Buy, now",9000,90\nB,1000,9')
    assert advise(path, planned_shares="B=1,Buy, now=9", steady=True).decision.withheld is None
    wrong = advise(path, planned_shares="B=9,Buy, now=1", remaining=100, batch=10)
    assert "No verdict" in rendering.as_table(wrong) and "allocation" not in wrong.arms


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"min_share": 7}, "min_share must be a number from 0 to 1"),
        ({"control_share": 0.2}, "needs a control"),
        ({"max_loss": 5}, "max_loss must be"),
        ({"planned_shares": "50,50"}, "as in A=90,B=10"),
        ({"planned_shares": "control=1,test=0"}, "above 0"),
        ({"planned_shares": "control=1"}, "no share for the arm 'test'"),
        ({"planned_shares": "control=1,tset=1"}, "did you mean test"),
    ],
)
def test_a_bad_question_is_refused_even_without_a_batch(question, message, file):
    with pytest.raises(ConfigError, match=message):
        advise(file(TIED), **question)


def test_names_are_found_however_they_are_composed_and_written_unchanged(file):
    names = ["Café", "50\xa0% off", "👩\u200d👧 می\u200cخواهم"]
    path = file("\n".join(["arm,n,wins", *(f"{name},900,20" for name in names)]))
    found = advise(path, control="Cafe\u0301")
    assert rendering.cells(found)["lift (95%)"][0] == "control"
    assert [row["arm"] for row in csv.DictReader(rendering.as_csv(found).splitlines())] == names


def test_the_report_names_its_test_and_leads_with_the_leader_and_its_caveats(file, tmp_path):
    rows = [
        f"<Checkout>,{arm},{n},{won}"
        for arm, n, won in [("A", 9000, 200), ("B", 9000, 260), ("C", 2, 2)]
    ]
    found = advise(file("\n".join(["test,arm,n,wins", *rows])), max_loss=0.0001)
    page.write(found, tmp_path / "report.html")
    soup = bs4.BeautifulSoup((tmp_path / "report.html").read_text(), "html.parser")
    assert soup.h1.text == soup.title.text == "<Checkout>"
    assert [cell.text for cell in soup.select("td:first-child")] == ["B leader", "A", "C"]
    assert "'C' had too few trials" in soup.select_one(".verdict li").text
    b, a, c = ([float(x[end][:-1]) for end in ("x1", "x2")] for x in soup.select("svg line"))
    assert c == [0, 100]
    assert 0 == a[0] < b[0] < a[1] < b[1] == 100


def test_a_test_that_has_not_begun_has_no_rates_and_an_equal_split(file, tmp_path):
    found = advise(file("day,arm,n,wins\n1,A,0,0\n1,B,0,0"), control="A", remaining=90, batch=10)
    assert rendering.cells(found).loc[1].tolist() == [
        *("B", "5", "50.0%", "0", "0"),
        *("–", "–", "–", "50.0%", "–"),
    ]
    page.write(found, tmp_path / "report.html")
    assert "nan" not in (tmp_path / "report.html").read_text()
