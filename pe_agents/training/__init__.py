"""The run: its config, loop, drivers, evaluation and folder. `pe_agents.api` is the way in."""
