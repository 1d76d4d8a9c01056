"""Measurements of speed and memory. Run them on idle cores: `python -m benchmarks.NAME`."""
