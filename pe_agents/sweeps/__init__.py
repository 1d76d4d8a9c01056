"""Many runs: configs × environments × seeds × bindings."""

from pe_agents.sweeps.executors import Executor, Local, Ray, run
from pe_agents.sweeps.planning import check, describe, plan

__all__ = ["Executor", "Local", "Ray", "check", "describe", "plan", "run"]
