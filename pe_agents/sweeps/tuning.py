"""Searching bindings with Optuna, on a sweep's executors."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pe_agents.analysis import statistics
from pe_agents.callbacks import sign, signed
from pe_agents.config.request import Request
from pe_agents.errors import ConfigError, RunError, writing_to
from pe_agents.runs import files
from pe_agents.runs.folder import RunFolder
from pe_agents.sweeps import executors, planning
from pe_agents.sweeps.job import Job
from pe_agents.sweeps.search_space import Tune

try:
    import optuna
    from optuna.trial import TrialState
except ImportError as missing:
    raise ConfigError("Optuna is not installed: install pe-agents' tune extra") from missing

_JOURNAL = "study.log"


def tune(
    gin_files: Sequence[str],
    gin_params: Sequence[str],
    root: Path,
    executor: executors.Executor,
    say: Callable[[str], None],
) -> dict[str, Any]:
    search = _Search(*planning.read(Tune, gin_files, gin_params), root, executor, say)
    while trials := search.next_trials():
        search.run(trials)
    return search.conclude()


class _Search:
    def __init__(
        self,
        plan: Tune,
        shared: list[str],
        root: Path,
        executor: executors.Executor,
        say: Callable[[str], None],
    ) -> None:
        if "Evaluation.best_by" not in Request.create(plan.config, shared).bound_values():
            shared = [*shared, f"Evaluation.best_by = {plan.score!r}"]
        self._plan, self._shared, self._root = plan, shared, root
        self._executor, self._say = executor, say
        base = Request.create(plan.config, shared)
        planning.require_unset(plan.ranges, shared)
        self._steps = base.bound_values().get("Experiment.steps")
        if not isinstance(self._steps, int) or "Experiment.steps" in plan.ranges:
            raise ConfigError("a search needs one Experiment.steps for all its trials")
        if not (root / _JOURNAL).exists():  # A mistake must not cost a trial, nor claim the folder.
            firsts = [f"{name} = {values[0]!r}" for name, values in plan.ranges.items()]
            bindings = [*firsts, f"Evaluation.best_by = {plan.score!r}"]
            planning.check(self._jobs("check", bindings, plan.seeds, None))
        with writing_to(root):
            root.mkdir(parents=True, exist_ok=True)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        journal = optuna.storages.journal.JournalFileBackend(str(root / _JOURNAL))
        self._study = optuna.create_study(
            study_name="search",
            storage=optuna.storages.JournalStorage(journal),
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=plan.parallel_trials),
            load_if_exists=True,
        )
        fixed = dataclasses.replace(plan, trials=1, parallel_trials=1, test_seeds=(2**31,))
        identity = f"{base.fingerprint()} {fixed}"
        if self._study.user_attrs.get("identity", identity) != identity:
            raise ConfigError(f"{root} holds a different search: pick another root_dir")
        self._study.set_user_attr("identity", identity)

    def next_trials(self) -> list[optuna.Trial]:
        """Those that were under way when the search stopped, or else new ones."""
        study, plan = self._study, self._plan
        # Seeded by its place, so that a resumed search draws what an unbroken one would.
        study.sampler = optuna.samplers.TPESampler(seed=len(study.trials), constant_liar=True)
        if running := study.get_trials(states=[TrialState.RUNNING]):
            return [optuna.Trial(study, trial._trial_id) for trial in running]
        return [
            study.ask() for _ in range(min(plan.parallel_trials, plan.trials - len(study.trials)))
        ]

    def run(self, trials: list[optuna.Trial]) -> None:
        plan = self._plan
        bindings = {trial: plan.suggest(trial) for trial in trials}
        for stage in range(1, plan.stages + 1):
            # A resumed trial may be past this stage, and its runs cannot go back.
            due = [
                x for x in bindings if stage not in self._study.trials[x.number].intermediate_values
            ]
            steps = math.ceil(self._steps * stage / plan.stages)  # type: ignore[operator]
            jobs = {x: self._jobs(f"trial{x.number}", bindings[x], plan.seeds, steps) for x in due}
            everything = [job for own in jobs.values() for job in own]
            failures = executors.run(everything, self._executor, lambda _: None)
            for trial in list(bindings):
                failed = [x for x in jobs.get(trial, ()) if failures[x.folder]]
                failure = f"{failures[failed[0].folder]} (see {failed[0].log})" if failed else None
                if trial in jobs and not failure:
                    trial.report(float(np.mean(self._scores(jobs[trial]))), stage)
                if verdict := self._judge(trial, stage, failure):
                    self._say(f"Trial {trial.number} ({'; '.join(bindings.pop(trial))}): {verdict}")

    def conclude(self) -> dict[str, Any]:
        if not self._study.get_trials(states=[TrialState.COMPLETE]):
            raise RunError(f"every trial has failed: see the logs in {self._root}")
        winner, path = self._study.best_trial, self._root / "best.gin"
        bindings = self._plan.suggest(optuna.trial.FixedTrial(winner.params))  # type: ignore[arg-type]
        # The user's own files are named in full, so that it works from any folder.
        names = [str(Path(x).resolve()) if Path(x).exists() else x for x in self._plan.config]
        includes = [f"include {name!r}" for name in names]
        files.write_text(path, "\n".join([*includes, *self._shared, "", *bindings, ""]))
        jobs = self._jobs(f"winner{winner.number}", bindings, self._plan.test_seeds, None)
        if failure := next(
            filter(None, executors.run(jobs, self._executor, self._say).values()), None
        ):
            raise RunError(f"the winner, in {path}, fails on a new seed: {failure}")
        (link := self._root / "winner").unlink(missing_ok=True)
        link.symlink_to(jobs[0].folder.parent.name)
        scores = self._as_named(np.array(self._scores(jobs)))
        mean = statistics.mean(scores)
        interval = f" ± {mean.error:.3g}" * (len(jobs) > 1)
        name = self._plan.score.removeprefix("-")
        self._say(f"{path} has a {name} of {mean.value:.4g}{interval} on {len(jobs)} new seed(s).")
        runs = [job.folder for job in jobs]
        return {"bindings": bindings, "gin_file": path, "runs": runs, "scores": scores.tolist()}

    def _judge(self, trial: optuna.Trial, stage: int, failure: str | None) -> str | None:
        """Ends the trial if it is over, and then says how."""
        if failure:
            self._study.tell(trial, state=TrialState.FAIL)
            return f"FAILED: {failure}"
        value = self._study.trials[trial.number].intermediate_values[stage]
        if stage == self._plan.stages:
            self._study.tell(trial, value)
            return f"{self._as_named(value):.4g}"
        if trial.should_prune():
            self._study.tell(trial, state=TrialState.PRUNED)
            return f"pruned at {self._as_named(value):.4g}"
        return None

    def _jobs(
        self, name: str, bindings: list[str], seeds: Sequence[int], steps: int | None
    ) -> list[Job]:
        params = [*self._shared, *bindings]
        return [
            Job(
                Request.create(self._plan.config, params, seed=seed, steps=steps, name=name),
                self._root / name / f"seed{seed}",
            )
            for seed in seeds
        ]

    def _scores(self, jobs: Sequence[Job]) -> list[float]:
        return [signed(RunFolder(job.folder).read_summary(), self._plan.score) for job in jobs]

    def _as_named(self, signed_score: Any) -> Any:
        return signed_score * sign(self._plan.score)
