"""Stable-Baselines3's PPO, for `ppo_speed`. It runs in a venv of its own.

Arguments: the environment's id, then threads (0 for its default), copies, a rollout's steps, the
batch size, epochs, timed steps and each hidden layer's units. Prints the timed steps per second.
"""

import sys
import time

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize


def steps_per_second(env_id: str, *sizes: int) -> float:
    threads, copies, rollout, batch_size, epochs, steps, *units = sizes
    torch.set_num_threads(threads or torch.get_num_threads())
    env = VecNormalize(make_vec_env(env_id, copies, seed=0))
    schedule = {"n_steps": rollout // copies, "batch_size": batch_size, "n_epochs": epochs}
    model = PPO("MlpPolicy", env, policy_kwargs={"net_arch": units}, device="cpu", **schedule)
    model.learn(2 * rollout)
    start = time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    return steps / (time.perf_counter() - start)


if __name__ == "__main__":
    print(steps_per_second(sys.argv[1], *map(int, sys.argv[2:])))
