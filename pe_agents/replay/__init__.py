"""Replays behind one interface: a Reverb server, and a ring of variables."""

from pe_agents.replay.interface import Layout, Replay
from pe_agents.replay.reverb_replay import ReverbReplay
from pe_agents.replay.ring import RingReplay

__all__ = ["Layout", "Replay", "ReverbReplay", "RingReplay"]
