"""The flags that say where many runs are trained."""

from absl import flags

import pe_agents
from pe_agents import sweeps

WORKERS = flags.DEFINE_integer(
    "workers", None, "Runs at a time. Default: as cores and memory allow."
)
RAY = flags.DEFINE_string("ray", None, "Use Ray: 'local', 'auto' or a cluster's address.")
CPUS = flags.DEFINE_integer("cpus_per_run", 1, "With --ray.")
GPUS = flags.DEFINE_float("gpus_per_run", 0, "With --ray. A fraction shares a GPU.")


def executor() -> sweeps.Executor:
    if RAY.value and WORKERS.present:
        raise pe_agents.ConfigError("--workers does not go with --ray: use --cpus_per_run")
    if RAY.value:
        return sweeps.Ray(RAY.value, CPUS.value, GPUS.value)
    if CPUS.present or GPUS.present:
        raise pe_agents.ConfigError("--cpus_per_run and --gpus_per_run need --ray")
    return sweeps.Local(WORKERS.value)
