"""Gin files, the settings that they bind, and requests for a run."""
