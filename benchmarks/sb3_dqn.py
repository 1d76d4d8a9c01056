"""Stable-Baselines3's DQN on Pong, for `atari_speed`. It runs in a venv of its own.

Arguments: device, environments, warm-up steps, timed steps. Prints the timed steps per second.
"""

import sys
import time

import ale_py
import gymnasium
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack


def steps_per_second(device: str, num_envs: int, warmup: int, steps: int) -> float:
    gymnasium.register_envs(ale_py)
    env = VecFrameStack(make_atari_env("PongNoFrameskip-v4", num_envs, seed=0), 4)
    model = DQN(
        "CnnPolicy",
        env,
        buffer_size=warmup + steps,
        learning_starts=warmup // 2,
        batch_size=32,
        device=device,
        train_freq=max(4 // num_envs, 1),  # It counts a step of all environments as one.
        gradient_steps=max(num_envs // 4, 1),
    )
    if model.device.type != device:  # It falls back to the CPU in silence.
        sys.exit(f"this build of torch cannot use {device}")
    model.learn(warmup)
    start = time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    return steps / (time.perf_counter() - start)


if __name__ == "__main__":
    print(steps_per_second(sys.argv[1], *map(int, sys.argv[2:])))
