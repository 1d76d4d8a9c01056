"""Assigning waiting orders to couriers. Units are kilometres and minutes.

Each minute, one pair of an order and a courier may be dispatched, or none. A busy courier queues
the job. The reward is minus the minutes that customers wait, times their orders' priorities. An
order that finds the queue full costs an hour.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

CITY, MINUTES = 6.0, 120


class Couriers(gymnasium.Env):
    """An action is a pair, row by row, and the last is to wait.

    An order shows its pickup, its drop and its priority. A courier shows where it will next be
    free, the minutes until then, and its speed.
    """

    def __init__(self, fewest: int = 3, most: int = 5, slots: int = 6) -> None:
        self.fewest, self.most, self.slots = fewest, most, slots
        self.observation_space = spaces.Dict(
            orders=spaces.Box(0, np.array([[CITY] * 4 + [3]] * slots, np.float32)),
            orders_mask=spaces.MultiBinary(slots),
            couriers=spaces.Box(0, np.array([[CITY, CITY, 60, 0.7]] * most, np.float32)),
            couriers_mask=spaces.MultiBinary(most),
        )
        self.action_space = spaces.Discrete(slots * most + 1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        rng = self.np_random
        self.real = np.arange(self.most) < rng.integers(self.fewest, self.most + 1)
        places, speeds = rng.uniform(0, CITY, (self.most, 2)), rng.uniform(0.3, 0.7, self.most)
        self.couriers = np.c_[places, np.zeros(self.most), speeds] * self.real[:, None]
        self.rate, self.minute = 0.07 * self.real.sum(), 0
        self.orders = [self._draw_order() for _ in range(2)]
        return self._observe()

    def step(self, action: int) -> tuple:
        cost = 0.0
        if action < self.slots * self.most:
            row, column = divmod(int(action), self.most)
            order, courier = self.orders.pop(row), self.couriers[column]
            distance = np.hypot(*(courier[:2] - order[:2])) + np.hypot(*(order[:2] - order[2:4]))
            courier[2] += distance / courier[3]
            courier[:2] = order[2:4]
            cost += courier[2] * order[4]
        cost += sum(order[4] for order in self.orders)
        self.couriers[:, 2] = np.maximum(self.couriers[:, 2] - 1, 0)
        if self.np_random.random() < self.rate:
            order = self._draw_order()
            if len(self.orders) < self.slots:
                self.orders.append(order)
            else:
                cost += 60 * order[4]
        self.minute += 1
        observation, info = self._observe()
        return observation, -float(cost), False, self.minute >= MINUTES, info

    def _draw_order(self) -> np.ndarray:
        return np.r_[self.np_random.uniform(0, CITY, 4), self.np_random.choice([1, 1, 3])]

    def _observe(self) -> tuple:
        orders = np.zeros((self.slots, 5), np.float32)
        orders[: len(self.orders)] = np.reshape(self.orders, (-1, 5))
        waiting = np.arange(self.slots) < len(self.orders)
        observation = {
            "orders": orders,
            "orders_mask": waiting.astype(np.int8),
            "couriers": self.couriers.astype(np.float32),
            "couriers_mask": self.real.astype(np.int8),
        }
        allowed = np.outer(waiting, self.real & (self.couriers[:, 2] < 15)).ravel()
        return observation, {"action_mask": np.append(allowed, True)}


def soonest_delivery(observation: dict[str, np.ndarray], mask: np.ndarray) -> int:
    """The pair with the fewest minutes to delivery for its priority, once its courier is free."""
    orders, couriers = observation["orders"][:, None], observation["couriers"][None]
    speed, busy = np.maximum(couriers[..., 3], 0.3), couriers[..., 2]
    approach = np.linalg.norm(orders[..., :2] - couriers[..., :2], axis=-1) / speed
    trip = np.linalg.norm(orders[..., :2] - orders[..., 2:4], axis=-1) / speed
    minutes = ((busy + approach + trip) / np.maximum(orders[..., 4], 1)).ravel()
    best = int(np.where(np.asarray(mask[:-1], bool), minutes, np.inf).argmin())
    return best if mask[best] and busy[0, best % busy.size] < 1 else len(mask) - 1


gymnasium.register("Couriers-v0", f"{__name__}:Couriers")
