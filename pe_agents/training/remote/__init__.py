"""One run on several machines: actors play, and the learner's Reverb server joins them."""
