import matplotlib.image
import pandas as pd
import pytest

from pe_agents import ConfigError
from pe_agents.scheduling import reading
from tests import helpers

CLEAN = "job,machine,duration\nA,Säge,1.5\nB,NA,2\nA,NA,3\nB,Säge,0\n"
JOBS = [[("Säge", 1.5), ("NA", 3)], [("NA", 2), ("Säge", 0)]]


def jobs_in(content, tmp_path):
    (path := tmp_path / "shop").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    return reading.as_jobs(reading.read(path)[1])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("1.5", '"1,5"').replace(",NA", ", NA "),
        "Week 12,,\n\n" + CLEAN.replace("\nB,NA", "\n,,\n\nB,NA") + ",,\n",
        CLEAN.replace("job,machine,duration", '"Job ID",Work Center,Processing time (min)'),
        "Step,job,note,machine,duration\n20,A,#1,NA,3\n10,A,,Säge,1.5\n2,B,,Säge,0\n1,B,,NA,2\n",
        "Job,Op Seq,Step name,Machine,Hours\n"
        "A,20,a,NA,3\nA,10,b,Säge,1.5\nB,1,a,NA,2\nB,2,Cut 2,Säge,0",
        "JobID,Operation,Machine,Hours\nA,OP20,NA,3\nA,OP9,Säge,1.5\nB,op1,NA,2\nB,OP2,Säge,0\n",
        "job,order,machine,duration\nA,2.0,NA,3\nA,1.0,Säge,1.5\nB,1.0,NA,2\nB,2.0,Säge,0\n",
        "job,operation,machine,duration\nA,z,Säge,1.5\nA,a,NA,3\nB,z,NA,2\nB,z,Säge,0\n",
    ],
)
def test_a_csv_as_spreadsheets_save_it(content, tmp_path):
    assert jobs_in(content, tmp_path) == JOBS


def test_the_standard_format(tmp_path):
    content = "# A comment\n2\t3\r\n 0 4  2 1.5\n\n1 2 # another\n"
    assert jobs_in(content, tmp_path) == [[("0", 4), ("2", 1.5)], [("1", 2)]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("job,machine,duration\n", "no operations"),
        ("a,b,c\n1,2,3\n", "the columns job, machine and duration"),
        (CLEAN.replace(",2", ",-2"), "line 3: the duration '-2' is negative"),
        (CLEAN.replace(",2", ",1:30"), "line 3: the duration '1:30' is not a plain number"),
        (CLEAN.replace("1.5", '"1,200"'), "line 2: the duration '1,200' is ambiguous"),
        (CLEAN.replace(",", ";").replace("1.5", "1.200"), "'1.200' is ambiguous"),
        (CLEAN.replace("1.5", "1,5"), "line 2 has more cells than the header"),
        (CLEAN + "Total,,6.5\n", "line 6: the machine is blank"),
        (CLEAN.replace("B,Säge", "B,säge"), "'säge' is spelt another way"),
        (CLEAN.replace("B,Säge", "B,Ｓäge."), "is spelt another way"),
        ("job,step,machine,duration\nA,1,x,1\nA,1,y,1\n", "'1' is in its job twice"),
        ("job,machine,time,hours\nA,x,1,2\n", "'time' and 'hours' could each be the duration"),
        ("job,step,machine,duration\nA,1.9,x,1\nA,1.10,y,1\n", "'1.9' is not a whole number"),
        ("job,step,machine,duration\nA,2,x,1\nA,,y,1\n", "line 3: the step is not a whole"),
        ("Work order,Job name,Machine,Hours\n1,a,x,1\n", "could each be the job"),
        ("Job,Machine,Qty,Time (min/pc)\nA,x,500,2\n", "is for each piece"),
        ("Job,Machine,Run time\nA,x,2\n", "no duration column: call it one of duration"),
        ("1 2\n0 1 1 1 2 1\n", "has both 0 and 2"),
        ("3 2\n0 1 1 2\n", "announces 3 jobs, but 1 lines follow"),
        ("1 2\n0 1 1\n", "line 2 must be pairs"),
        ("1 2\n94 0 66 1\n", "'94' is none of the 2 machines"),
        ("1 1\n" + "0 1 " * 20_001, "over 20,000 operations"),
        (b"PK\x03\x04\x00\x00\x00", "save a workbook as CSV"),
    ],
    ids=lambda x: str(x)[:20],
)
def test_a_bad_or_ambiguous_file_is_named(content, message, tmp_path):
    with pytest.raises(ConfigError, match=message):
        jobs_in(content, tmp_path)


def test_the_command_writes_starts_and_a_chart_and_overwrites_nothing(tmp_path):
    (tmp_path / "week.csv").write_text(CLEAN.replace("B", "=$B$1").replace("\n", ",x\n"))
    said = helpers.run("schedule", "--instance=week.csv", cwd=tmp_path).stdout
    assert "Makespan: 5, by " in said and "Lower bound: 5, so at most 0.0%" in said
    assert "Read 4 operations of 2 jobs on 2 machines" in said and "Ignored: 'x'" in said
    table = pd.read_csv(tmp_path / "week.schedule.csv", na_filter=False)
    assert table["job"].tolist() == ["A", "'=$B$1"] * 2 and "x" in table
    assert table[["start", "end"]].to_numpy().tolist() == [[0, 1.5], [0, 2], [2, 5], [2, 2]]
    assert matplotlib.image.imread(tmp_path / "week.schedule.png").std() > 0.05
    again = helpers.run("schedule", "--instance=week.csv", cwd=tmp_path, status=2).stderr
    assert again.count("\n") == 1 and "exists already" in again
