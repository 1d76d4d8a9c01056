"""Searching bindings with Optuna, on a sweep's executors."""

import dataclasses
import errno
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pe_agents.analysis import statistics
from pe_agents.callbacks import sign, signed
from pe_agents.config.request import Request
from pe_agents.errors import ConfigError, RunError
from pe_agents.runs import files
from pe_agents.runs.folder import RunFolder
from pe_agents.sweeps import executors, planning, study
from pe_agents.sweeps.job import Job
from pe_agents.sweeps.search_space import Tune
from pe_agents.sweeps.study import TrialState, optuna

_RETRIES = 2  # A run that is killed again and again is likely to be the cause, by its memory.
_BY_SIGNAL = ("killed by", "stopped by")
# Failures that say nothing of a trial's bindings, and that the next trial would meet too.
_OF_THE_MACHINE = (
    *map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)),
    *("cannot start", "cannot write", "is in use by"),
)


def tune(
    gin_files: Sequence[str],
    gin_params: Sequence[str],
    root: Path,
    executor: executors.Executor,
    say: Callable[[str], None],
    as_stored: bool = False,
) -> dict[str, Any]:
    plan, shared = planning.read(Tune, gin_files, gin_params)
    planning.require_unset(plan.ranges, shared)
    if not (root / study.JOURNAL).exists():  # A mistake must cost no trial, nor claim the folder.
        firsts = [f"{name} = {values[0]!r}" for name, values in plan.ranges.items()]
        bindings = [*_base(plan, shared).gin_params, *firsts, _best_by(plan)]
        planning.check([Job(Request.create(plan.config, bindings), root)])
    with study.opened(root, plan) as trials:
        base = _base_of_this_folder(trials, root, plan, None if as_stored else _base(plan, shared))
        search = _Search(plan, base, trials, root, executor, say)
        while batch := study.next_trials(trials, plan):
            search.run(batch)
        return search.conclude()


def _best_by(plan: Tune) -> str:
    return f"Evaluation.best_by = {plan.score!r}"


def _base(plan: Tune, shared: list[str]) -> Request:
    """What all runs of the search have in common."""
    bound = Request.create(plan.config, shared).bound_values()
    if not isinstance(bound.get("Experiment.steps"), int) or "Experiment.steps" in plan.ranges:
        raise ConfigError("a search needs one Experiment.steps for all its trials")
    default = [] if "Evaluation.best_by" in bound else [_best_by(plan)]
    return Request.create(plan.config, [*shared, *default])


def _base_of_this_folder(
    trials: optuna.Study, root: Path, plan: Tune, asked: Request | None
) -> Request:
    """The one `asked` for, if the search began with it, or without one that of a finished trial."""
    fixed = str(dataclasses.replace(plan, trials=1, parallel_trials=1, test_seeds=(2**31,)))
    if asked and "identity" not in trials.user_attrs:
        trials.set_user_attr("identity", f"{asked.fingerprint()} {fixed}")
    fingerprint, _, stored_plan = trials.user_attrs.get("identity", "").partition(" ")
    if asked and (asked.fingerprint(), fixed) == (fingerprint, stored_plan):
        return asked
    finished = trials.get_trials(states=[TrialState.COMPLETE])
    if fixed != stored_plan or not finished:
        lack = "a different search" if asked or finished else "no finished trial"
        raise ConfigError(f"{root} holds {lack}: pick another root_dir")
    config = RunFolder(root / f"trial{finished[0].number}" / f"seed{plan.seeds[0]}").config
    if asked:
        raise ConfigError(
            f"{root} holds a different search, or a config has changed since it began: pick "
            f"another root_dir, or add --as_stored to go on with the bindings in {config}"
        )
    bound = Request.create(config).bound_values()
    is_ours = bound.get("Experiment.planned_steps") == bound["Experiment.steps"]
    return Request.create(config, ["Experiment.planned_steps = None"] if is_ours else [])


@dataclasses.dataclass(frozen=True)
class _Search:
    plan: Tune
    base: Request
    trials: optuna.Study
    root: Path
    executor: executors.Executor
    say: Callable[[str], None]

    def run(self, batch: list[optuna.Trial]) -> None:
        bindings = {trial: self.plan.suggest(trial) for trial in batch}
        for stage in range(1, self.plan.stages + 1):
            # A resumed trial may be past this stage, and its runs cannot go back.
            due = [trial for trial in bindings if stage not in self._scores_by_stage(trial)]
            jobs = {x: self._jobs(f"trial{x.number}", bindings[x], stage) for x in due}
            failures = self._train([job for own in jobs.values() for job in own], lambda _: None)
            for trial in list(bindings):
                failure = next((failures[x] for x in jobs.get(trial, ()) if x in failures), None)
                if trial in jobs and not failure:
                    trial.report(float(np.mean(self._scores(jobs[trial]))), stage)
                if verdict := self._judge(trial, stage, failure):
                    self.say(f"Trial {trial.number} ({'; '.join(bindings.pop(trial))}): {verdict}")

    def conclude(self) -> dict[str, Any]:
        if not self.trials.get_trials(states=[TrialState.COMPLETE]):
            raise RunError(f"every trial has failed: see the logs in {self.root}")
        winner, path = self.trials.best_trial, self.root / "best.gin"
        bindings = list(study.bindings(winner, self.plan))
        # The user's own files are named in full, so that it works from any folder.
        names = [str(Path(x).resolve()) if Path(x).exists() else x for x in self.base.gin_files]
        includes = [f"include {name!r}" for name in names]
        files.write_text(path, "\n".join([*includes, *self.base.gin_params, "", *bindings, ""]))
        jobs = self._jobs(f"winner{winner.number}", bindings, stage=None)
        if failures := self._train(jobs, self.say):
            raise RunError(f"the winner, in {path}, fails on a new seed: {min(failures.values())}")
        (link := self.root / "winner").unlink(missing_ok=True)
        link.symlink_to(jobs[0].folder.parent.name)
        scores = self._as_named(np.array(self._scores(jobs)))
        mean = statistics.mean(scores)
        interval = f" ± {mean.error:.3g}" * (len(jobs) > 1)
        name = self.plan.score.removeprefix("-")
        self.say(f"{path} has a {name} of {mean.value:.4g}{interval} on {len(jobs)} new seed(s).")
        runs = [job.folder for job in jobs]
        return {"bindings": bindings, "gin_file": path, "runs": runs, "scores": scores.tolist()}

    def _train(self, jobs: list[Job], say: Callable[[str], None]) -> dict[Job, str]:
        """Returns the failures that are a run's own. One that was killed resumes."""
        causes = executors.run(jobs, self.executor, say)
        for _ in range(_RETRIES):
            if killed := [x for x in jobs if str(causes[x.folder]).startswith(_BY_SIGNAL)]:
                causes |= executors.run(killed, self.executor, say)
        failures = {x: f"{causes[x.folder]} (see {x.log})" for x in jobs if causes[x.folder]}
        for job in failures:
            if any(words in str(causes[job.folder]) for words in _OF_THE_MACHINE):
                raise RunError(f"{causes[job.folder]}; the same command resumes the search")
        return failures

    def _judge(self, trial: optuna.Trial, stage: int, failure: str | None) -> str | None:
        """Ends the trial if it is over, and then says how."""
        if failure:
            self.trials.tell(trial, state=TrialState.FAIL)
            return f"FAILED: {failure}"
        scores = self._scores_by_stage(trial)
        if stage == self.plan.stages:
            self.trials.tell(trial, scores[stage])
            return f"{self._as_named(scores[stage]):.4g}"
        if stage == max(scores) and trial.should_prune():
            self.trials.tell(trial, state=TrialState.PRUNED)
            return f"pruned at {self._as_named(scores[stage]):.4g}"
        return None

    def _jobs(self, name: str, bindings: list[str], stage: int | None) -> list[Job]:
        """A trial's runs up to the end of `stage`, or without one the winner's."""
        bound, params, steps = self.base.bound_values(), [*self.base.gin_params], None
        if stage:  # Schedules span the whole trial, wherever this stage ends.
            steps = math.ceil(bound["Experiment.steps"] * stage / self.plan.stages)
            planned = bound.get("Experiment.planned_steps") or bound["Experiment.steps"]
            params.append(f"Experiment.planned_steps = {planned}")
        params += bindings
        return [
            Job(
                Request.create(self.base.gin_files, params, seed=seed, steps=steps, name=name),
                self.root / name / f"seed{seed}",
            )
            for seed in (self.plan.seeds if stage else self.plan.test_seeds)
        ]

    def _scores_by_stage(self, trial: optuna.Trial) -> dict[int, float]:
        return self.trials.get_trials(deepcopy=False)[trial.number].intermediate_values

    def _scores(self, jobs: Sequence[Job]) -> list[float]:
        return [signed(RunFolder(job.folder).read_summary(), self.plan.score) for job in jobs]

    def _as_named(self, signed_score: Any) -> Any:
        return signed_score * sign(self.plan.score)
