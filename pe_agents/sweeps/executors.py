"""Where a sweep's runs happen: on this machine, or on a Ray cluster."""

import contextlib
import dataclasses
import itertools
import logging
import os
import queue
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any, Protocol

from pe_agents.errors import ConfigError, Interrupted, one_line, require_integer, require_number
from pe_agents.runtime import devices, signals
from pe_agents.sweeps.job import Job
from pe_agents.sweeps.worker import POLL_SECONDS, Worker

Outcomes = Iterator[tuple[Job, str | None]]  # Each job as it ends, with the cause of its failure.


class Executor(Protocol):
    def train(self, jobs: Sequence[Job], check_signals: Callable[[], None]) -> Outcomes: ...


def run(
    jobs: Sequence[Job], executor: Executor, say: Callable[[str], None]
) -> dict[Path, str | None]:
    outcomes: dict[Path, str | None] = {job.folder: None for job in jobs if job.is_finished()}
    waiting = [job for job in jobs if job.folder not in outcomes]
    say(f"{len(jobs)} run(s): {len(outcomes)} finished already, {len(waiting)} to train.")
    with signals.deferred() as check_signals:
        try:
            for job, failure in executor.train(waiting, check_signals) if waiting else ():
                outcomes[job.folder] = failure
                verdict = f"FAILED: {failure} (see {job.log})" if failure else "finished"
                say(f"[{len(outcomes)}/{len(jobs)}] {job.folder} {verdict}")
        except Interrupted as stop:
            raise Interrupted(f"{stop}; the same command resumes", stop.signal_number) from None
    return {job.folder: outcomes[job.folder] for job in jobs}


@dataclasses.dataclass(frozen=True)
class Local:
    """Processes on this machine, which share its cores and GPUs evenly. By default, one a core."""

    workers: int | None = None

    def __post_init__(self) -> None:
        if self.workers is not None:
            require_integer("workers", self.workers)

    def train(self, jobs: Sequence[Job], check_signals: Callable[[], None]) -> Outcomes:
        cores, gpus = _usable_cores(), devices.gpu_ids()
        count = min(self.workers or len(cores), len(jobs))
        shares = itertools.cycle([{devices.VISIBLE_GPUS: gpu} for gpu in gpus] or [{}])
        threads = max(len(cores) // count, 1)
        workers = [
            Worker(threads, next(shares), cores[index::count] if count <= len(cores) else ())
            for index in range(count)
        ]
        idle = queue.SimpleQueue[Worker]()

        def train(job: Job) -> tuple[Job, str | None]:
            check_signals()
            worker = idle.get()
            try:
                return job, job.train_on(worker, check_signals)
            except Interrupted:
                worker.close()
                raise
            finally:
                idle.put(worker)

        with contextlib.ExitStack() as resources:
            for worker in workers:
                idle.put(resources.enter_context(contextlib.closing(worker)))
            pool = resources.enter_context(futures.ThreadPoolExecutor(count))
            for future in futures.as_completed([pool.submit(train, job) for job in jobs]):
                yield future.result()


@dataclasses.dataclass(frozen=True)
class Ray:
    """Tasks on a Ray cluster whose nodes share this folder and have pe-agents installed.

    Attributes:
        address: As for `ray.init`. "local" starts a cluster for this sweep, on loopback.
    """

    address: str = "local"
    cpus_per_run: int = 1
    gpus_per_run: float = 0

    def __post_init__(self) -> None:
        require_integer("cpus_per_run", self.cpus_per_run)
        require_number("gpus_per_run", self.gpus_per_run)

    def train(self, jobs: Sequence[Job], check_signals: Callable[[], None]) -> Outcomes:
        with self._connected() as ray:
            # Ray itself starts a task again if its node dies, and the run then resumes.
            remote = ray.remote(num_cpus=self.cpus_per_run, num_gpus=self.gpus_per_run)
            task = remote(_train_on_worker)
            home = str(Path.home()) if self.address == "local" else None
            running = {task.remote(job, self.cpus_per_run, home): job for job in jobs}
            try:
                while running:
                    check_signals()
                    for ended in ray.wait(list(running), timeout=POLL_SECONDS)[0]:
                        try:
                            failure = ray.get(ended)
                        except ray.exceptions.RayError as error:
                            failure = one_line(error)
                        yield running.pop(ended), failure
            finally:
                for reference in running:
                    ray.cancel(reference)
                if running:  # They write their checkpoints first.
                    ray.wait(list(running), num_returns=len(running), timeout=60)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[Any]:
        is_local = self.address == "local"
        with tempfile.TemporaryDirectory() as home:
            variables = {"RAY_USAGE_STATS_ENABLED": "0"}
            options: dict[str, Any] = {}
            if is_local:
                options = {"include_dashboard": False, "num_cpus": len(_usable_cores())}
                # Even with statistics off, Ray asks cloud metadata servers where it is
                # running, unless it finds this file.
                Path(home, "ray_bootstrap_config.yaml").write_text("{}")
                # Despite its name, this is what keeps Ray on loopback on any system.
                variables |= {"HOME": home, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
            on_sigterm = signal.getsignal(signal.SIGTERM)
            try:
                with _environment(variables):
                    import ray

                    ray.init(self.address, logging_level=logging.ERROR, **options)
            except ImportError as error:
                raise ConfigError("Ray is not installed: install pe-agents' ray extra") from error
            except (ConnectionError, ValueError) as error:
                raise ConfigError(f"cannot use Ray at {self.address}: {one_line(error)}") from error
            try:
                if signal.getsignal(signal.SIGTERM) is not on_sigterm:
                    signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own would exit at once.
                if is_local:  # Another cluster may yet grow.
                    self._require_room(ray.cluster_resources())
                yield ray
            finally:
                ray.shutdown()

    def _require_room(self, present: dict[str, float]) -> None:
        for kind, needed in (("CPU", self.cpus_per_run), ("GPU", self.gpus_per_run)):
            if needed > present.get(kind, 0):
                raise ConfigError(f"a run needs {needed:g} {kind}(s), and this machine has fewer")


def _train_on_worker(job: Job, threads: int, home: str | None) -> str | None:
    import ray

    # Ray would let a task that has asked for no GPU see them all.
    variables = {devices.VISIBLE_GPUS: ",".join(map(str, ray.get_gpu_ids()))}
    # Cancelling the task raises KeyboardInterrupt here, which stops the run in good order.
    with _environment(variables | ({"HOME": home} if home else {})):
        return job.train(threads, lambda: None)


@contextlib.contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _usable_cores() -> list[int]:
    """Under Slurm, the job's cores and not the node's."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))
