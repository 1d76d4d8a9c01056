"""Schedules a job shop, from the standard text format or a CSV with a row for each operation.

python -m launch.schedule --instance=week.csv
python -m launch.schedule --instance=ta01.txt --samples=128 --output=best.csv --chart=best.png
"""

from pathlib import Path

from absl import flags

from launch import cli
from pe_agents import ConfigError, scheduling
from pe_agents.analysis import tables
from pe_agents.errors import writing_to
from pe_agents.scheduling import gantt, reading

INSTANCE = flags.DEFINE_string("instance", None, "The file to schedule.", required=True)
POLICY = flags.DEFINE_string("policy", "job_shop", "A name in the zoo, a run folder or a rule.")
SAMPLES = flags.DEFINE_integer("samples", 1, "Keeps the best of so many passes.")
SEED = flags.DEFINE_integer("seed", 0, "Decides the random passes.")
OUTPUT = flags.DEFINE_string("output", None, "A new CSV file. Default: NAME.schedule.csv.")
CHART = flags.DEFINE_string("chart", None, "A new PNG, SVG or PDF file. Default: beside --output.")


def main() -> None:
    sheet, table = reading.read(source := Path(INSTANCE.value))
    output = Path(OUTPUT.value or f"{source.stem}.schedule.csv")
    chart = Path(CHART.value or output.parent / f"{output.stem}.png")
    if chart.suffix.lower() not in (".png", ".svg", ".pdf") or chart.resolve() == output.resolve():
        raise ConfigError(f"--chart must be a .png, .svg or .pdf file of its own, not {chart}")
    for flag, path in {"--output": output, "--chart": chart}.items():
        if path.exists():
            raise ConfigError(f"{path} exists already: move it, or name another {flag}")
        with writing_to(path):
            path.parent.mkdir(parents=True, exist_ok=True)

    print(tables.printable(sheet.describe()), flush=True)
    found = scheduling.schedule(reading.as_jobs(table), **cli.keywords(POLICY, SAMPLES, SEED))
    table["start"] = [float(start) for job in found.starts for start in job]
    table["end"] = table["start"] + table["duration"]
    above = found.makespan / found.lower_bound - 1 if found.lower_bound else 0
    print(f"Makespan: {found.makespan:.12g}, by {found.found_by}")
    print(f"Lower bound: {found.lower_bound:.12g}, so at most {above:.1%} above the optimum")
    with writing_to(output):
        times = {name: table[name].sort_index().to_numpy() for name in ("start", "end")}
        style = {"sep": sheet.separator, "decimal": "," if sheet.has_decimal_commas else "."}
        text = tables.csv_text(sheet.cells.assign(**times), digits=15, **style)
        output.write_text(text, encoding="utf-8-sig")  # Without that mark, Excel garbles names.
    with writing_to(chart):
        gantt.draw(table, f"{source.name}: makespan {found.makespan:.12g}", chart)
    print(f"Starts: {output}\nChart: {chart}")


if __name__ == "__main__":
    cli.run(main)
