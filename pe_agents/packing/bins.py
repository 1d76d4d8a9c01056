"""A packing in progress. Sizes are whole numbers of some unit, so no sum is rounded."""

import bisect
import heapq
import math


class Bins:
    """All that an online rule may know.

    Attributes:
        by_room: Each room among the open bins, with a heap of the numbers of those that have it.
        seen: The sizes so far, the waiting item's included, in ascending order.
        grain: The largest unit in which those and the capacity are whole.
        is_ending: Set by a rule that plays its last items in another way.
    """

    def __init__(self, capacity: int, num_items: int) -> None:
        self.capacity = self.grain = capacity
        self.items_left = num_items  # Counting the waiting one.
        self.by_room: dict[int, list[int]] = {}
        self.seen: list[int] = []
        self.opened = self.total_seen = self.open_room = 0
        self.is_ending = False
        self._rooms: list[int] = []  # Ascending.

    def announce(self, item: int) -> None:
        bisect.insort(self.seen, item)
        self.total_seen += item
        self.grain = math.gcd(self.grain, item)

    def rooms_from(self, least: int) -> list[int]:
        """Those of the open bins, in ascending order."""
        return self._rooms[bisect.bisect_left(self._rooms, least) :]

    def count(self, room: int) -> int:
        return len(self.by_room.get(room, ()))

    def place(self, item: int, room: int) -> int:
        """In the first bin with this room, or for the capacity a new one. Returns its number."""
        if room == self.capacity:
            number, self.opened = self.opened, self.opened + 1
            self.open_room += self.capacity
        else:
            number = heapq.heappop(self.by_room[room])
            if not self.by_room[room]:
                del self.by_room[room], self._rooms[bisect.bisect_left(self._rooms, room)]
        if (left := room - item) > 0:
            if left not in self.by_room:
                bisect.insort(self._rooms, left)
            heapq.heappush(self.by_room.setdefault(left, []), number)
        self.open_room -= item
        self.items_left -= 1
        return number
