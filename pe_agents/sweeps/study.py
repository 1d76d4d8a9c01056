"""A search's trials, as Optuna's study in a journal file."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

from pe_agents.errors import ConfigError, RunError, one_line
from pe_agents.runs import files
from pe_agents.sweeps.search_space import Tune

try:
    import optuna
    from optuna.trial import FixedTrial, FrozenTrial, TrialState
except ImportError as missing:
    raise ConfigError("Optuna is not installed: install pe-agents' tune extra") from missing

JOURNAL = "study.log"
_MOST_DRAWS = 10_000


@contextlib.contextmanager
def opened(root: Path, plan: Tune) -> Iterator[optuna.Study]:
    """For this process alone."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with files.locked(root):
        try:
            files.sign_lock(root)
            yield _load(root / JOURNAL, plan)
        except OSError as error:
            cause = error.strerror or one_line(error)
            raise RunError(f"cannot go on in {root}: {cause}; the same command resumes") from error


def next_trials(study: optuna.Study, plan: Tune) -> list[optuna.Trial]:
    """Those that were under way when the search stopped, or else new ones."""
    if not study.get_trials(states=[TrialState.RUNNING]):
        tried = {bindings(trial, plan) for trial in study.trials}
        left = min(plan.trials - len(study.trials), plan.size() - len(tried))
        for _ in range(int(min(plan.parallel_trials, left))):
            study.add_trial(trial := _draw(study, plan, tried))
            tried.add(bindings(trial, plan))
    running = study.get_trials(states=[TrialState.RUNNING])
    return [optuna.Trial(study, trial._trial_id) for trial in running]


def bindings(trial: FrozenTrial, plan: Tune) -> tuple[str, ...]:
    return tuple(plan.suggest(FixedTrial(trial.params)))  # type: ignore[arg-type]


def _load(journal: Path, plan: Tune) -> optuna.Study:
    with journal.open("a+b") as file:  # A kill or a full disk may have left half a line.
        file.seek(0)
        file.truncate(file.read().rfind(b"\n") + 1)
    # Optuna's own lock would outlive a killed search, and ours keeps other processes out.
    backend = optuna.storages.journal.JournalFileBackend(str(journal), threading.Lock())  # type: ignore[arg-type]
    try:
        return optuna.create_study(
            study_name="search",
            storage=optuna.storages.JournalStorage(backend),
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=plan.parallel_trials),
            load_if_exists=True,
        )
    except (ValueError, LookupError) as error:
        raise ConfigError(f"{journal} is damaged: {one_line(error)}") from error


def _draw(study: optuna.Study, plan: Tune, tried: set[tuple[str, ...]]) -> FrozenTrial:
    """TPE's choice, or a random one if that has been tried. Only the last draw is recorded."""
    seed = len(study.trials)  # So that a resumed search draws what an unbroken one would.
    sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
    scratch = optuna.create_study(direction="maximize", sampler=sampler)
    scratch.add_trials(study.trials)
    for attempt in range(_MOST_DRAWS):
        if tuple(plan.suggest(scratch.ask())) not in tried:
            break
        sampler = optuna.samplers.RandomSampler(seed * _MOST_DRAWS + attempt)  # type: ignore[assignment]
        scratch = optuna.create_study(sampler=sampler)
    return scratch.trials[-1]
