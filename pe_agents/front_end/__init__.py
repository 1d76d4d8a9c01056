"""Training from Python objects and keywords. It builds the same runs as gin files do."""
