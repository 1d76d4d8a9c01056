"""Many runs: configs × environments × seeds × bindings. Nothing here loads TensorFlow."""

from pe_agents.sweeps.executors import Executor, Local, Ray, run
from pe_agents.sweeps.planning import describe, plan

__all__ = ["Executor", "Local", "Ray", "describe", "plan", "run"]
