"""Stable-Baselines3's DQN, for `atari_speed` and `hosted_speed`. It runs in a venv of its own.

Arguments: "pong" or "cartpole", the device, threads (0 for its default), warm-up steps and
timed steps. Prints the timed steps per second.
"""

import sys
import time

import ale_py
import gymnasium
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack

NUM_ENVS = 8  # It counts a step of all of them as one, and updates after each.


def pong(**options: object) -> DQN:
    gymnasium.register_envs(ale_py)
    env = VecFrameStack(make_atari_env("PongNoFrameskip-v4", NUM_ENVS, seed=0), 4)
    return DQN("CnnPolicy", env, batch_size=32, train_freq=1, gradient_steps=2, **options)


def cartpole(**options: object) -> DQN:
    """The sizes of `swarm/gym.gin`. It has no dueling layer."""
    env, network = make_vec_env("CartPole-v1", NUM_ENVS, seed=0), {"net_arch": [64, 64, 64]}
    schedule = {"batch_size": 64, "train_freq": 1, "n_steps": 10, "target_update_interval": 200}
    return DQN("MlpPolicy", env, policy_kwargs=network, **schedule, **options)


def steps_per_second(task: str, device: str, threads: int, warmup: int, steps: int) -> float:
    torch.set_num_threads(threads or torch.get_num_threads())
    make = {"pong": pong, "cartpole": cartpole}[task]
    model = make(buffer_size=warmup + steps, learning_starts=warmup // 2, device=device)
    if model.device.type != device:  # It falls back to the CPU in silence.
        sys.exit(f"this build of torch cannot use {device}")
    model.learn(warmup)
    start = time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    return steps / (time.perf_counter() - start)


if __name__ == "__main__":
    print(steps_per_second(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:])))
