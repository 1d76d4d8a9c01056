"""Sizes that are refused before any memory is taken. `docs/guides/runs.md` lists them."""

ACTIONS = 100_000  # Or, of several choices at once, all their options together.
JOINT_ACTIONS = 4_096  # The combinations of several choices, for a Q-learner.
CATEGORIES = 1_000_000  # Of a Discrete or MultiDiscrete observation.
PARALLEL_ENVS = 65_536
HOSTED_ENVS = 4_096  # Gymnasium's and Atari's, each of which is an object or a process.
BATCH_SIZE = 1_000_000
BATCH_NUMBERS = 1_000_000_000  # The observations of one batch, tick or rollout together.
REPLAY_CAPACITY = 1_000_000_000
N_STEP = 10_000
HEADS = 1_000
OPERATIONS = 20_000  # Of a job shop.
SCHEDULE_SAMPLES = 100_000
WEIGHTS = 250_000_000
CHUNK_STEPS = 10_000_000
EVALUATION_EPISODES = 100_000_000
