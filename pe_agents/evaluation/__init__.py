"""Using a run's weights: loading them, scoring them and filming them."""
