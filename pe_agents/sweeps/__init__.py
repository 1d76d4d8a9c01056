"""Many runs: configs × environments × seeds × bindings."""

from pe_agents.sweeps.executors import Executor, Local, Ray

__all__ = ["Executor", "Local", "Ray"]
