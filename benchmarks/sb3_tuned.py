"""Stable-Baselines3 on one task, for `default_agent`. It runs in a venv of its own.

Arguments: the environment's id, steps, seed, episodes to score, and any entries to leave out of
the observation. Prints the final greedy policy's mean return, and the CPU seconds of training.
"""

import sys
import time
from typing import Any

import gymnasium
import minatar.gym
import numpy as np
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

# Tuned for each task by the authors of rl-baselines3-zoo, in its hyperparams/dqn.yml.
_NAMES = (
    *("learning_rate", "batch_size", "buffer_size", "learning_starts", "gamma"),
    *("target_update_interval", "gradient_steps", "train_freq"),
    *("exploration_fraction", "exploration_final_eps"),
)
_TUNED = {
    "CartPole-v1": (2.3e-3, 64, 100_000, 1_000, 0.99, 10, 128, 256, 0.16, 0.04),
    "MountainCar-v0": (4e-3, 128, 10_000, 1_000, 0.98, 600, 8, 16, 0.2, 0.07),
    "Acrobot-v1": (6.3e-4, 128, 50_000, 0, 0.99, 250, 4, 4, 0.12, 0.1),
    "LunarLander-v3": (6.3e-4, 128, 50_000, 0, 0.99, 250, 4, 4, 0.12, 0.1),
}


def make(env_id: str, dropped: list[str]) -> gymnasium.Env:
    env = gymnasium.make(env_id)
    if dropped:
        kept = sorted(set(env.observation_space) - set(dropped))  # type: ignore[call-overload]
        env = gymnasium.wrappers.FilterObservation(env, kept)
    if len(env.observation_space.shape or ()) == 1:
        return env
    # Small grids are too small for its CNN, and VecNormalize takes only a Box of numbers.
    flat: gymnasium.Env = gymnasium.wrappers.FlattenObservation(env)
    return gymnasium.wrappers.DtypeObservation(flat, np.float32)


def score_and_seconds(
    env_id: str, steps: int, seed: int, episodes: int, dropped: list[str]
) -> tuple[float, float]:
    def copies(count: int, first_seed: int) -> Any:
        return make_vec_env(lambda: make(env_id, dropped), count, first_seed)

    torch.set_num_threads(1)
    start, unseen = time.process_time(), copies(10, 10_000 + 10 * seed)
    if env_id in _TUNED:
        settings = dict(zip(_NAMES, _TUNED[env_id], strict=True))
        network = {"net_arch": [256, 256]}
        model = DQN("MlpPolicy", copies(1, seed), policy_kwargs=network, seed=seed, **settings)
    else:
        env, unseen = VecNormalize(copies(8, 8 * seed)), VecNormalize(unseen, training=False)
        unseen.obs_rms = env.obs_rms
        model = PPO("MlpPolicy", env, n_steps=256, seed=seed)
    model.learn(steps)
    seconds = time.process_time() - start
    return evaluate_policy(model, unseen, episodes)[0], seconds


if __name__ == "__main__":
    minatar.gym.register_envs()
    steps, seed, episodes = map(int, sys.argv[2:5])
    print(*score_and_seconds(sys.argv[1], steps, seed, episodes, sys.argv[5:]))
