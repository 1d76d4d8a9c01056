"""Scores, intervals, tables and plots. Nothing here loads TensorFlow."""
