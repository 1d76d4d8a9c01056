"""The bins that each policy uses beyond ⌈total size / capacity⌉, in percent over a set.

python -m benchmarks.bin_packing binpack3.txt --fresh=120 --policy=bin_packing --policy=best_fit

A file has OR-Library's layout: the number of instances, then for each a name, its capacity,
its number of items, a bound that is not used here, and the sizes in order of arrival.
"""

import itertools
import math
import time
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags

from launch import cli
from pe_agents import ConfigError
from pe_agents.analysis import tables
from pe_agents.packing import pack
from pe_agents.packing.heuristics import HEURISTICS
from pe_agents.packing.sizes import distribution

POLICIES = flags.DEFINE_multi_string(
    "policy", [*HEURISTICS, "default"], 'As `pack` takes it, or "default" to name none.'
)
SPEED = flags.DEFINE_bool("speed", False, "Instead, time each policy on 500 and 5,000 floats.")
FRESH = flags.DEFINE_multi_integer("fresh", [], "New OR instances of this many items.", 1)
INSTANCES = flags.DEFINE_integer("instances", 200, "How many for each --fresh.", lower_bound=1)

Instance = tuple[list[float], float]  # Sizes, and the capacity.


def read(path: Path) -> list[Instance]:
    try:
        words, instances = iter(path.read_text(encoding="utf-8-sig").split()), []
        for _ in range(int(next(words))):
            _, capacity, count, _ = itertools.islice(words, 4)
            instances.append(([float(next(words)) for _ in range(int(count))], float(capacity)))
    except StopIteration:
        raise ConfigError(f"{path} ends before the instances that it announces") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot read {path} in OR-Library's layout: {error!r}") from error
    if not instances or any(words):
        raise ConfigError(f"{path} does not hold the {len(instances)} instances that it announces")
    return instances


def fresh(items: int) -> list[Instance]:
    rng, sizes = np.random.default_rng([1, items]), distribution("or", 150)
    return [(sizes.draw(rng, items).tolist(), 150) for _ in range(INSTANCES.value)]


def bins_used(instance: Instance, policy: str) -> int:
    return len(set(pack(*instance, None if policy == "default" else policy)))


def cpu_seconds(items: int, policy: str) -> float:
    sizes = np.random.default_rng(0).uniform(0.01, 1, items).tolist()
    bins_used((sizes[:20], 1), policy)  # Loads it.
    start = time.process_time()
    bins_used((sizes, 1), policy)
    return time.process_time() - start


def excess(instances: list[Instance], policy: str) -> float:
    used = sum(bins_used(instance, policy) for instance in instances)
    return 100 * (used / sum(math.ceil(sum(sizes) / capacity) for sizes, capacity in instances) - 1)


def main(*files: str) -> None:
    if SPEED.value:
        for policy in POLICIES.value:
            few, many = (cpu_seconds(items, policy) for items in (500, 5_000))
            print(f"{policy}: {1e3 * few:.0f} ms and {1e3 * many:.0f} ms, {many / few:.0f} times")
        return
    sets = {Path(name).stem: read(Path(name)) for name in files}
    sets |= {f"{items} items": fresh(items) for items in FRESH.value}
    if not sets:
        raise ConfigError("name a file, or pass --fresh")
    columns = {name: [f"{excess(x, p):.2f}" for p in POLICIES.value] for name, x in sets.items()}
    print(tables.markdown(pd.DataFrame(columns, POLICIES.value).rename_axis("Excess, %")))


if __name__ == "__main__":
    cli.run(main)
