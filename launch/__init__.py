"""The commands: flags and wiring, nothing else."""
