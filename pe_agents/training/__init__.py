"""A training run: its assembly, loop and checkpoints. `pe_agents.api` is the way in."""
