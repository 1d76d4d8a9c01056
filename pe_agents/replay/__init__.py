"""Replays behind one interface: a Reverb server, and a ring buffer of variables."""

from pe_agents.replay.interface import Layout, Replay, Sample
from pe_agents.replay.prioritization import Prioritization
from pe_agents.replay.reverb_replay import ReverbReplay
from pe_agents.replay.ring import RingReplay

__all__ = ["Layout", "Prioritization", "Replay", "ReverbReplay", "RingReplay", "Sample"]
