"""A run on disk: its folder, summary, logs and migrations. Nothing here loads TensorFlow."""
