"""Each policy's gap to the best known makespans, in percent, by jobs × machines.

python -m benchmarks.job_shop taillard/ --policy=job_shop --samples=128
python -m benchmarks.job_shop taillard/ --cp_sat --per_size=1
python -m benchmarks.job_shop --speed

The folder has instances in the standard format, as NAME.txt, and `best_known.csv` with the
columns `instance` and `best_known`. A trained policy plays alone here, with no rule beside it.
"""

import timeit
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags

from benchmarks import peers
from launch import cli
from pe_agents import ConfigError
from pe_agents.analysis import tables
from pe_agents.runtime import libraries
from pe_agents.scheduling import reading, schedule
from pe_agents.scheduling.instance import Instance
from pe_agents.scheduling.rules import RULES

POLICIES = flags.DEFINE_multi_string("policy", [*RULES, "job_shop"], "As `schedule` takes it.")
SAMPLES = flags.DEFINE_integer("samples", 1, "Also gives the best of so many passes.", 1)
PER_SIZE = flags.DEFINE_integer("per_size", None, "Only the first instances of each size.", 1)
CP_SAT = flags.DEFINE_bool("cp_sat", False, "Also run OR-Tools' CP-SAT, from `make peer`.")
SPEED = flags.DEFINE_bool("speed", False, "Instead, time `schedule` on random instances.")

_CP_SAT_SECONDS = (1, 10, 60)
_TIMED_SIZES = ((15, 15), (100, 20), (1_000, 20), (20_000, 1))


def makespans(jobs: list, policy: str) -> dict[str, float]:
    if policy in RULES:
        return {policy: schedule(jobs, policy).makespan}
    libraries.load_tensorflow()
    from pe_agents.scheduling import learned

    instance, found = Instance(jobs), []
    for order in learned.load(Path(policy)).orders(instance, SAMPLES.value):
        instance.require_feasible(starts := instance.starts(order))
        found.append(instance.makespan(starts))
        if found[-1] == instance.lower_bound:
            break
    best = {f"{policy}, best of {SAMPLES.value}": min(found)} if SAMPLES.value > 1 else {}
    return {policy: found[0], **best}


def gaps(folder: Path) -> pd.DataFrame:
    rows: dict[str, list[pd.Series]] = {}
    for name, best in pd.read_csv(folder / "best_known.csv", index_col=0)["best_known"].items():
        jobs = reading.as_jobs(reading.read(path := folder / f"{name}.txt")[1])
        if len(own := rows.setdefault(f"{len(jobs)}×{len(jobs[0])}", [])) == PER_SIZE.value:
            continue
        found = {k: x for policy in POLICIES.value for k, x in makespans(jobs, policy).items()}
        if CP_SAT.value:
            names = (f"CP-SAT, {seconds} s" for seconds in _CP_SAT_SECONDS)
            found |= zip(names, peers.run("cp_sat.py", path, *_CP_SAT_SECONDS), strict=True)
        own.append(100 * (pd.Series(found) / best - 1))
    table = pd.DataFrame({size: pd.DataFrame(x).mean(skipna=False) for size, x in rows.items()})
    means = table.mean(axis=1, skipna=False).map("{:.2f}".format)
    return table.map("{:.1f}".format).assign(Mean=means).rename_axis("Gap, %")


def seconds(jobs: int, machines: int) -> dict[str, str]:
    rng = np.random.default_rng(0)
    routes = [
        np.stack([rng.permutation(machines), rng.integers(1, 100, machines)], 1)
        for _ in range(jobs)
    ]
    times = timeit.repeat(lambda: schedule(routes), number=1, repeat=2)
    return dict(zip(("First call", "Once warm"), map("{:.2f}".format, times), strict=True))


def main(*folders: str) -> None:
    if SPEED.value:
        schedule([[(0, 1)]])  # TensorFlow's import is not timed.
        table = pd.DataFrame({f"{j:,}×{m}": seconds(j, m) for j, m in _TIMED_SIZES})
        print(tables.markdown(table.rename_axis("Seconds")))
    elif len(folders) != 1 or not Path(folders[0], "best_known.csv").is_file():
        raise ConfigError("name one folder of instances, with its best_known.csv")
    else:
        print(tables.markdown(gaps(Path(folders[0]))))


if __name__ == "__main__":
    cli.run(main)
