"""The loop that owns time: advance, log, evaluate, checkpoint, export."""

import contextlib
import math
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tqdm

from pe_agents.callbacks import is_true, signed
from pe_agents.config import loading, stored
from pe_agents.errors import EnvironmentFault, Interrupted, RunError, one_line
from pe_agents.exports import saved_model
from pe_agents.runs import files
from pe_agents.runs.folder import RunFolder
from pe_agents.runs.logs import Logs
from pe_agents.runtime import terminal
from pe_agents.runtime.digits import significant
from pe_agents.training import checkpoints
from pe_agents.training.tensorboard import TensorBoard
from pe_agents.training.trainer import Trainer

_UNANNOUNCED_SECONDS = 5  # Of an evaluation. Most are shorter, and would only fill a log file.


class Loop:
    """Takes a run from its latest checkpoint to its last step.

    Chunks and rows fall on step counts. The clock decides only when to checkpoint, which
    changes no result.
    """

    def __init__(
        self, trainer: Trainer, folder: RunFolder, identity: dict[str, Any], quiet: bool
    ) -> None:
        """`identity` is the part of the summary that training does not change."""
        self._trainer = trainer
        self._folder = folder
        self._identity = identity
        self._quiet, self._say = quiet, terminal.printer(quiet)
        self.progress, self._log_sizes = checkpoints.start(folder, trainer, self._say)
        self._has_updated = False

    def run(self, check_signals: Callable[[], None]) -> None:
        trainer, progress = self._trainer, self.progress
        if progress.env_steps:
            self._say(f"Resuming from step {progress.env_steps:,}")
        # Until the config is written, the summary must not vouch for it.
        self._write_summary(finished=False)
        files.write_text(self._folder.config, config := loading.operative_config())
        self._identity["config_checksum"] = stored.checksum(config)
        self._write_summary(finished=False)
        has_logs = self._folder.metrics.exists() and self._folder.episodes.exists()
        self._logs = Logs(self._folder, *self._column_names(), self._log_sizes)
        first_step = progress.env_steps + 1 if self._log_sizes else 0
        self._tensorboard = TensorBoard(self._folder.tensorboard, first_step)
        if not self._log_sizes:
            self._tensorboard.add_config(config)
        self._started = time.monotonic() - progress.seconds
        self._saved, self._saved_steps = time.monotonic(), progress.env_steps
        if progress.env_steps and not has_logs:  # The last checkpoint describes the old ones.
            self._checkpoint()
        with contextlib.closing(self._tensorboard), self._progress_bar() as self._bar:

            def between_chunks() -> None:
                check_signals()
                self._checkpoint_if_due()

            try:
                self._report_if_due(between_chunks)
                while not self._is_done():
                    between_chunks()
                    self._advance()
                    self._report_if_due(between_chunks)
            except Interrupted as stop:
                self._checkpoint()
                message = f"{stop} at step {progress.env_steps:,}; the same command resumes"
                raise Interrupted(message, stop.signal_number) from None
            except EnvironmentFault as fault:
                step = progress.env_steps + trainer.driver.unreported_steps
                raise RunError(f"at step {step}, {fault}") from fault
            self._checkpoint()
        saved_model.write(trainer.agent, self._folder.policy)
        trainer.best.write(self._folder.path)
        self._write_summary(finished=True)
        trainer.driver.finish()
        for symptom in progress.symptoms():
            self._say(f"Warning: {symptom}.")

    def _is_done(self) -> bool:
        return self._ended_by() is not None

    def _ended_by(self) -> str | None:
        progress = self.progress
        if progress.stopped_short_of == self._trainer.experiment.steps:
            return "callback"
        return self._trainer.experiment.ended_by(
            progress.env_steps, progress.episodes, progress.episodes_to_solve
        )

    def _advance(self) -> None:
        trainer, progress = self._trainer, self.progress
        now, num_envs = progress.env_steps, trainer.env.batch_size
        periods = (trainer.logging.every_steps, trainer.agent.evaluation.every_steps)
        stops = [trainer.experiment.steps, *((now // period + 1) * period for period in periods)]
        is_warm = now >= trainer.agent.schedule.warmup_steps
        if not is_warm:
            stops.append(trainer.agent.schedule.warmup_steps)
        ticks = min(math.ceil((min(stops) - now) / num_envs), trainer.driver.max_ticks)
        updates = trainer.agent.schedule.updates_between(now + num_envs * np.arange(ticks + 1))

        start = time.perf_counter()
        chunk = trainer.driver.advance(updates)
        self._show_status("" if len(chunk.ended) else "Waiting for actors")
        updates = updates[: len(chunk.ended)]
        if is_warm and self._has_updated:  # The first update's time is mostly compilation.
            progress.record_speed(chunk.ended.size, time.perf_counter() - start)
        if not chunk.ended.size:
            return
        self._has_updated |= bool(updates.any())

        episodes = progress.record(chunk, int(updates.sum()), trainer.env.goal)
        self._logs.add_episodes(episodes)
        self._bar.update(min(progress.env_steps, self._bar.total) - self._bar.n)

    def _show_status(self, status: str) -> None:
        if not self._bar.disable and status != self._bar.desc:
            self._bar.set_description_str(status)

    def _report_if_due(self, between_chunks: Callable[[], None]) -> None:
        trainer, progress = self._trainer, self.progress
        if progress.last_row_steps == progress.env_steps:
            return
        is_wanted = progress.env_steps > 0 or trainer.agent.evaluation.at_start
        is_due = is_wanted and progress.has_crossed(trainer.agent.evaluation.every_steps)
        is_evaluated = is_due or self._is_done()
        if not is_evaluated and not progress.has_crossed(trainer.logging.every_steps):
            return
        scores = self._evaluate(between_chunks) if is_evaluated else {}
        progress.seconds = time.monotonic() - self._started
        row = {**progress.take_row(), **self._schedules(), **scores}
        if self._is_told_to_stop(row) and not self._is_done():
            progress.stopped_short_of = trainer.experiment.steps
            row |= scores or self._evaluate(lambda: None)  # The row has been taken already.
        self._logs.add_row(row)
        self._tensorboard.add_row(row)
        if "train_return" in row:
            returns = {"return": significant(row["train_return"])}
            if progress.evaluation:
                returns["eval"] = significant(progress.evaluation["eval_return"])
            self._bar.set_postfix(returns, refresh=False)

    def _schedules(self) -> dict[str, float]:
        rate = {"learning_rate": self._trainer.agent.learning_rate()}
        return {**rate, **self._trainer.algorithm.schedules()}

    def _evaluate(self, between_chunks: Callable[[], None]) -> dict[str, float]:
        trainer, progress, start = self._trainer, self.progress, time.monotonic()

        def meanwhile() -> None:
            between_chunks()
            if time.monotonic() - start >= _UNANNOUNCED_SECONDS:
                self._show_status("Evaluating")

        episodes = trainer.evaluator(meanwhile)
        self._show_status("")
        progress.evaluation = {f"eval_{name}": float(x.mean()) for name, x in episodes.items()}
        progress.only_action = trainer.only_action()
        score = signed(progress.evaluation, trainer.agent.evaluation.best_by)
        trainer.best.consider(score, progress.env_steps, trainer.agent.trained_state())
        return progress.evaluation

    def _is_told_to_stop(self, row: dict[str, float]) -> bool:
        try:
            answers = [callback(dict(row)) for callback in self._trainer.callbacks]
        except (Exception, SystemExit) as error:
            self._logs.add_row(row)
            self._tensorboard.add_row(row)
            self._checkpoint()
            if isinstance(error, SystemExit):
                raise
            raise RunError(f"a callback fails with {one_line(error)}") from error
        return any(map(is_true, answers))

    def _checkpoint_if_due(self) -> None:
        is_late = time.monotonic() - self._saved >= self._trainer.checkpoints.every_seconds
        if is_late and self.progress.env_steps > self._saved_steps:
            self._checkpoint()

    def _checkpoint(self) -> None:
        self.progress.seconds = time.monotonic() - self._started
        checkpoints.save(self._folder, self._trainer, self.progress, self._logs)
        self._write_summary(finished=False)
        self._saved, self._saved_steps = time.monotonic(), self.progress.env_steps

    def _write_summary(self, finished: bool) -> None:
        progress = self.progress
        cut_share = progress.evaluation.get("eval_truncated", 0)
        solving = (
            {"episodes_to_solve": progress.episodes_to_solve} if self._trainer.env.goal else {}
        )
        self._folder.write_summary(
            {
                **self._identity,
                "finished": finished,
                "ended_by": self._ended_by() if finished else None,
                "env_steps": progress.env_steps,
                "updates": progress.updates,
                "episodes": progress.episodes,
                **solving,
                "seconds": progress.seconds,
                "steps_per_second": progress.steps_per_second,
                "best_step": self._trainer.best.step,
                "symptoms": progress.symptoms() if finished else [],
                "eval_return": None,
                **progress.evaluation,
                "cut_episodes": round(cut_share * self._trainer.agent.evaluation.episodes),
            }
        )

    def _column_names(self) -> tuple[list[str], list[str]]:
        driver, evaluation_driver = self._trainer.driver, self._trainer.evaluator.driver
        metrics = [
            *("env_steps", "updates", "episodes", *self._schedules()),
            *(f"train_{name}" for name in driver.total_names),
            *(f"eval_{name}" for name in evaluation_driver.total_names),
            *driver.statistic_names,
            *("steps_per_second", "seconds"),
        ]
        return metrics, ["env_steps", *driver.total_names]

    def _progress_bar(self) -> tqdm.tqdm:
        steps = self._trainer.experiment.steps
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel.")  # Its stderr is red.
        return tqdm.tqdm(
            total=steps,
            initial=min(self.progress.env_steps, steps),
            unit=" steps",
            unit_scale=True,
            dynamic_ncols=True,
            miniters=1,
            mininterval=0.2 if in_notebook or sys.stderr.isatty() else 30,  # Log files stay short.
            maxinterval=math.inf,
            disable=self._quiet,
            file=terminal.Output(sys.stdout if in_notebook else sys.stderr),
        )
