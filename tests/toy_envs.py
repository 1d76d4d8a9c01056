"""Small Gymnasium environments, registered the way a user's module would."""

import os
import random
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """Observes the steps taken, pays 1 for each, and terminates after `length`, if given."""

    observation_space = spaces.Box(0, 100, [1])
    action_space = spaces.Discrete(2)

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, length=None, nan_after=None, render_mode=None):
        self.length, self.nan_after, self.render_mode = length, nan_after, render_mode
        self.total = 0

    def render(self):
        return np.full([4, 4, 3], self.count, np.uint8)

    def observe(self):
        return np.float32([self.count])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.count += 1
        self.total += 1
        reward = np.nan if self.nan_after and self.total > self.nan_after else 1.0
        return self.observe(), reward, self.count == self.length, False, {}


class Match(gymnasium.Env):
    """Shows one of -1, 0 and 1, and pays for repeating it. Episodes last one step."""

    observation_space = spaces.Discrete(3, start=-1)
    action_space = spaces.Discrete(3, start=-1)

    def observe(self):
        return self.cue

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(-1, 2))
        return self.observe(), {}

    def step(self, action):
        assert action in (-1, 0, 1), action
        return self.observe(), float(action == self.cue), True, False, {}


class DictMatch(Match):
    observation_space = spaces.Dict(
        Cue=spaces.Discrete(3, start=-1),
        noise=spaces.Box(-np.inf, np.inf, [2], np.float64),
        image=spaces.Box(0, 255, [6, 6, 1], np.uint8),
    )

    def observe(self):
        noise = self.np_random.normal(size=2) / 10
        return {"Cue": self.cue, "noise": noise, "image": np.zeros([6, 6, 1], np.uint8)}


class PickLargest(gymnasium.Env):
    """A set with one action for each element: the reward is the element's first feature."""

    def __init__(self, size=4):
        self.observation_space = spaces.Box(0, 1, [size, 2])
        self.action_space = spaces.Discrete(size)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.items = self.np_random.random(self.observation_space.shape, np.float32)
        return self.items, {}

    def step(self, action):
        return self.items, float(self.items[action, 0]), True, False, {}


class Forbidding(gymnasium.Env):
    """Action i pays i, but a random half are forbidden, which the observation does not show."""

    action_space = spaces.Discrete(4, start=10)

    def __init__(self, source="info", key="action_mask", fault=None):
        self.source, self.key, self.fault = source, key, fault
        self.observation_space = spaces.Box(0, 9, [1])
        if source == "observation":
            entries = {"count": self.observation_space, key: spaces.MultiBinary(4)}
            self.observation_space = spaces.Dict(entries)
        if source == "method":
            self.action_masks = lambda: self.mask.tolist()

    def observe(self):
        self.mask[:] = self.np_random.permutation([0, 0, 1, 1])  # In place, as many do.
        mask = self.fault if self.count == 2 and self.fault is not None else self.mask
        count = np.float32([self.count])
        if self.source == "observation":
            return {"count": count, self.key: mask}, {}
        return count, {self.key: mask} if self.source == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count, self.mask = 0, np.zeros(4, np.int8)
        return self.observe()

    def step(self, action):
        assert self.mask[action - 10], f"{action} is forbidden"
        self.count += 1
        observation, info = self.observe()
        return observation, float(action - 10), False, False, info


class Echo(gymnasium.Env):
    """Each element shows an option, and pays for choosing it. Option 0 may be forbidden."""

    def __init__(self, space="MultiDiscrete([2, 3], start=[5, -1])", masked=False):
        self.action_space = eval(space, vars(spaces))
        self.sizes = np.ravel(
            getattr(self.action_space, "nvec", np.full(self.action_space.shape, 2))
        )
        self.first = np.ravel(getattr(self.action_space, "start", 0))
        self.observation_space = spaces.Box(0, 9, [len(self.sizes), 1])
        if masked:
            self.action_masks = lambda: np.concatenate(self.masks)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cues = self.np_random.integers(self.sizes)
        forbids = (self.cues > 0) & hasattr(self, "action_masks")
        self.masks = [np.arange(n) >= x for n, x in zip(self.sizes, forbids, strict=True)]
        return np.float32(self.cues[:, None]), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        options = np.ravel(action) - self.first
        assert all(mask[x] for mask, x in zip(self.masks, options, strict=True)), "forbidden"
        return np.float32(self.cues[:, None]), float(np.mean(options == self.cues)), True, False, {}


class NearestPair(gymnasium.Env):
    """Pays minus the distance of the chosen pair, or -1 for the last action, which is none."""

    def __init__(self, first=3, second=2):
        self.observation_space = spaces.Dict(
            jobs=spaces.Box(0, 1, [first, 2]),
            jobs_mask=spaces.MultiBinary(first),
            crews=spaces.Box(0, 1, [second, 1]),
            distances=spaces.Box(0, 1, [first, second]),
        )
        self.action_space = spaces.Discrete(first * second + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {k: self.np_random.random(x.shape) for k, x in self.observation_space.items()}
        self.seen["jobs_mask"] = np.int8(self.seen["jobs_mask"] < 0.8)
        return self.seen, {}

    def step(self, action):
        return self.seen, -np.append(self.seen["distances"], 1)[action], True, False, {}


class Lottery(gymnasium.Env):
    """Shows what its seed has drawn. Action 1 ends it, and pays that."""

    observation_space = spaces.Box(0, 1, [1])
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.prize = self.np_random.random(1, np.float32)
        return self.prize, {"action_mask": [self.prize[0] < 0.8, True]}

    def step(self, action):
        return self.prize, action * self.prize[0], action == 1, False, {"action_mask": [1, 1]}


class Talkative(Match):
    """Its cue is the second of two dice, deep inside a nested observation."""

    observation_space = spaces.Dict(
        mission=spaces.Text(5),
        table=spaces.Tuple([spaces.Discrete(2), spaces.MultiDiscrete([2, 3], start=[5, -1])]),
    )

    def observe(self):
        return {"mission": "match", "table": (0, np.array([6, self.cue]))}


class InPlace(Counter):
    """Returns the same array every time."""

    def observe(self):
        self.array = getattr(self, "array", np.zeros(1, np.float32))
        self.array[:] = self.count
        return self.array


class Breaks(Counter):
    def __init__(self, raises):
        super().__init__()
        self.raises = raises

    def observe(self):
        if self.total > 5 and self.raises:
            raise FileNotFoundError("level 2")
        return np.float32([np.nan if self.total > 5 else 0])


class OldApi(Counter):
    def step(self, action):
        return self.observe(), 1.0, False, {}


class Scripted(Counter):
    """Observes `values` in turn, in the space that the text `space` builds."""

    def __init__(self, space="Discrete(3)", values=(0,), actions=2):
        super().__init__(length=len(values) - 1 or 1)
        self.observation_space = eval(space, vars(np) | vars(spaces))
        self.action_space, self.values = spaces.Discrete(actions), values

    def observe(self):
        value = self.values[self.count % len(self.values)]
        return self.observation_space.sample() if value is None else value


class Unruly(Counter):
    """Uses the global generators, and has an `info` that no array holds."""

    observation_space = spaces.Box(0, 1, [3])

    def __init__(self):
        super().__init__(length=3)
        self.layout = np.random.random()

    def observe(self):
        return np.float32([self.layout, np.random.random(), random.random()])

    def step(self, action):
        *results, _ = super().step(action)
        size = np.random.randint(1, 9)
        return *results, {"path": np.zeros(size), "goal": size if size % 2 else None}


class Mishap(Counter):
    """Does `what` after `after` steps."""

    def __init__(self, what, after=4, note=None):
        super().__init__(length=3)
        self.what, self.after, self.note = what, after, note

    def reset(self, **options):
        if self.what == "reset" and self.total > self.after:
            raise KeyError("no more levels")
        return super().reset(**options)

    def step(self, action):
        if self.total > self.after and self.what == "exit":
            raise SystemExit(0)
        if self.total > self.after and self.what == "vanish":
            os._exit(0)
        if self.total > self.after and self.what == "hang":
            Path(self.note).touch()
            time.sleep(1000)
        return super().step(action)


class FarOff(gymnasium.Env):
    """Pays for the sign of a small change around 500, which only normalising makes plain."""

    observation_space = spaces.Box(-np.inf, np.inf, [1])
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(2)
        return np.float32([500 + self.cue]), {}

    def step(self, action):
        return np.float32([500 + self.cue]), float(action == self.cue), True, False, {}


gymnasium.register("Counter-v0", Counter, max_episode_steps=3)
gymnasium.register("Endless-v0", Counter)
gymnasium.register("Forbidding-v0", Forbidding, max_episode_steps=3)
_FAULTY = (InPlace, Breaks, OldApi, Scripted, Unruly, Mishap, FarOff)
for _env in (Talkative, Match, DictMatch, PickLargest, Echo, NearestPair, Lottery, *_FAULTY):
    gymnasium.register(f"{_env.__name__}-v0", _env)
