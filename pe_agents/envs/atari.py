"""Atari under the DQN protocol, on ale-py's threaded vector environment."""

import functools
from typing import Annotated

import gin
import gymnasium
import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AutoresetMode
from tf_agents.trajectories import StepType

from pe_agents.annotations import Count, Range, Share, Whole, checked
from pe_agents.envs.emulators import Emulators
from pe_agents.envs.gymnasium_adapter import Copies, VectorAdapter
from pe_agents.envs.interface import Camera, Step


@gin.configurable(module="pe_agents", denylist=["env_id", "batch_size"])
@checked
class Atari(VectorAdapter):
    """Four frames a step, max-pooled, grey and square, in stacks of four.

    The id chooses only the game: these arguments set the protocol. An episode is a whole
    game and its score is raw, whatever the learner is shown.

    Args:
        sticky_action_probability: 0 is the DQN paper's protocol; 0.25 is that of ALE v5.
        terminal_on_life_loss: The learner does not bootstrap across a lost life.
        clip_rewards: The learner sees rewards within ±1.
        screen_size: The pixels along a frame's side.
    """

    frame_stack = 4

    def __init__(
        self,
        env_id: str,
        batch_size: Copies = 1,
        sticky_action_probability: Share = 0.0,
        terminal_on_life_loss: bool = False,
        clip_rewards: bool = True,
        max_noops: Whole = 30,
        max_episode_frames: Count = 108_000,
        screen_size: Annotated[int, Range(8, 210)] = 84,
    ) -> None:
        self._terminal_on_life_loss = terminal_on_life_loss
        self._clip_rewards = clip_rewards
        self.shortest_episode = max(1, min(32, (max_episode_frames - max_noops) // 4))
        self._is_emulating = False
        self._make = functools.partial(
            AtariVectorEnv,
            gymnasium.spec(env_id).kwargs["game"],
            autoreset_mode=AutoresetMode.SAME_STEP,
            repeat_action_probability=sticky_action_probability,
            noop_max=max_noops,
            max_num_frames_per_episode=max_episode_frames,
            img_height=screen_size,
            img_width=screen_size,
            stack_num=self.frame_stack,
            # ale-py's own versions of these lose the raw score and restart the game.
            reward_clipping=False,
            episodic_life=False,
            use_fire_reset=False,
        )
        self._emulators = Emulators(self._make, batch_size)
        space = gymnasium.spaces.Box(0, 255, (screen_size, screen_size, self.frame_stack), np.uint8)
        super().__init__(env_id, self._emulators, space)

    def start_advance(self, action: np.ndarray) -> bool:
        if not self._is_emulating:
            self._emulators.send(self._own(action))
            self._is_emulating = True
        return True

    def advance(self, action: np.ndarray) -> Step:
        lives = self._info["lives"]
        step = super().advance(action)
        outcome = step.outcome
        if self._clip_rewards:
            outcome = outcome._replace(reward=np.clip(outcome.reward, -1, 1))
        if self._terminal_on_life_loss:
            # After a game's last step, the count belongs to the next game.
            died = (self._info["lives"] < lives) & (outcome.step_type != StepType.LAST)
            outcome = outcome._replace(discount=np.where(died, 0, outcome.discount))
        return step._replace(outcome=outcome)

    def limit_episodes(self, quotas: np.ndarray) -> None:
        self._emulators.episodes_left[:] = quotas

    def camera(self, seed: int) -> Camera:
        twin = self._make(self.batch_size, grayscale=False, img_height=210, img_width=160)
        twin.reset(seed=seed)
        return Camera(lambda action: twin.step(self._own(action))[0][0, -1], 15, twin.close)

    def _step(self, action: np.ndarray) -> tuple:
        self.start_advance(action)
        self._is_emulating = False
        return self._emulators.recv()

    def _convert(self, observation: np.ndarray) -> np.ndarray:
        # Four frames' bytes make one word for each pixel, far faster than a transpose.
        frames = np.moveaxis(observation, -3, 0)
        words = frames[-1].astype("<u4")
        for frame in frames[-2::-1]:
            words <<= 8
            words |= frame
        return words[..., None].view(np.uint8)
