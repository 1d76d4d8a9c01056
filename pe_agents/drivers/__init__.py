"""Drivers only advance: they act, show the algorithm each step, and update it when told to."""

from tf_agents.policies import TFPolicy

from pe_agents.agents import Algorithm
from pe_agents.drivers.compiled import CompiledDriver
from pe_agents.drivers.fused import FusedDriver
from pe_agents.drivers.hosted import HostedDriver
from pe_agents.drivers.interface import Driver
from pe_agents.envs import Environment, TensorEnvironment


def make_driver(
    env: Environment,
    policy: TFPolicy,
    algorithm: Algorithm | None = None,
    chunk_steps: int | None = None,
    jit_compile: bool = False,
) -> Driver:
    if isinstance(env, TensorEnvironment):
        return CompiledDriver(env, policy, algorithm, chunk_steps)
    # Emulators that step in the background gain more from learning meanwhile.
    works_in_background = type(env).start_advance is not Environment.start_advance
    if algorithm and algorithm.is_traceable and jit_compile and not works_in_background:
        return FusedDriver(env, algorithm, chunk_steps)
    return HostedDriver(env, policy, algorithm, chunk_steps, jit_compile)
