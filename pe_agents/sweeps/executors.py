"""Where a sweep's runs happen: on this machine, or on a Ray cluster."""

import contextlib
import dataclasses
import itertools
import logging
import math
import os
import queue
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any, Protocol

from packaging.version import Version

from pe_agents import registry
from pe_agents.annotations import Amount, Count, checked
from pe_agents.errors import ConfigError, Interrupted, one_line
from pe_agents.runtime import devices, signals
from pe_agents.sweeps.job import Job
from pe_agents.sweeps.needs import Needs
from pe_agents.sweeps.worker import POLL_SECONDS, Share, Worker

_MOST_IDLE_BYTES = 2e9  # TensorFlow never frees a program, and those of images take much more.
_FIRST_PRIVATE_RAY = Version("2.59")  # From here on, a local cluster asks for a token.
Outcomes = Iterator[tuple[Job, str | None]]  # Each job as it ends, with the cause of its failure.


class Executor(Protocol):
    def train(self, jobs: Sequence[Job], check_signals: Callable[[], None]) -> Outcomes: ...


def run(
    jobs: Sequence[Job], executor: Executor, say: Callable[[str], None]
) -> dict[Path, str | None]:
    registry.require_own_networks()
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


@checked
@dataclasses.dataclass(frozen=True)
class Local:
    """Processes on this machine, which share its cores and GPUs evenly.

    Attributes:
        workers: By default one a core, or as many as the memory holds.
    """

    workers: Count | None = None

    def train(self, jobs: Sequence[Job], check_signals: Callable[[], None]) -> Outcomes:
        gpus, memory = devices.gpu_ids(), devices.usable_memory()
        with contextlib.ExitStack() as resources:
            workers = [
                resources.enter_context(contextlib.closing(Worker(share)))
                for share in self._shares(len(jobs), memory / Needs().memory)
            ]
            needs = [Needs()] * len(jobs)
            if gpus or (self.workers is None and len(workers) > 1):
                for job, worker in zip(jobs, workers, strict=False):
                    job.start(worker)
                needs = _needs(jobs, workers[0], check_signals)
            shares = self._shares(len(jobs), memory / max(need.memory for need in needs))
            for worker in workers[len(shares) :]:
                worker.close()
            idle = queue.SimpleQueue[tuple[Worker, Share, str]]()
            for place in zip(workers, shares, itertools.cycle(gpus or [""]), strict=False):
                idle.put(place)

            def train(job: Job, need: Needs) -> tuple[Job, str | None]:
                check_signals()
                worker, share, gpu = place = idle.get()
                try:
                    worker.move_to(share._replace(gpus=gpu) if need.gpu else share)
                    room = memory / len(shares) - need.data_bytes
                    worker.close_if_above(min(room, _MOST_IDLE_BYTES))
                    return job, job.train_on(worker, check_signals)
                except Interrupted:
                    worker.close()
                    raise
                finally:
                    idle.put(place)

            pool = resources.enter_context(futures.ThreadPoolExecutor(len(shares)))
            started = [pool.submit(train, *pair) for pair in zip(jobs, needs, strict=True)]
            for future in futures.as_completed(started):
                yield future.result()

    def _shares(self, jobs: int, runs_in_memory: float) -> list[Share]:
        cores = _usable_cores()
        count = min(jobs, self.workers or min(len(cores), max(int(runs_in_memory), 1)))
        if count > len(cores):
            return [Share()] * count
        return [Share(len(cores) // count, cores[index::count]) for index in range(count)]


@checked
@dataclasses.dataclass(frozen=True)
class Ray:
    """Tasks on a Ray cluster whose nodes share this folder and have pe-agents installed.

    Attributes:
        address: As for `ray.init`. "local" starts a cluster for this sweep, on loopback.
    """

    address: str = "local"
    cpus_per_run: Count = 1
    gpus_per_run: Amount = 0

    def train(self, jobs: Sequence[Job], check_signals: Callable[[], None]) -> Outcomes:
        with self._connected() as ray:
            with contextlib.closing(Worker(Share())) as worker:
                needs = _needs(jobs, worker, check_signals)
            # Ray itself starts a task again if its node dies, and the run then resumes.
            remote = ray.remote(num_cpus=self.cpus_per_run, num_gpus=self.gpus_per_run)
            task, is_local, running = remote(_train_on_worker), self.address == "local", {}
            home = str(Path.home()) if is_local else None
            # A task that asked for more would wait for ever.
            most = ray.cluster_resources()["memory"] if is_local else math.inf
            for job, need in zip(jobs, needs, strict=True):
                sized = task.options(memory=int(min(need.memory, most)))
                running[sized.remote(job, self.cpus_per_run, home)] = job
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

                    if is_local and Version(ray.__version__) < _FIRST_PRIVATE_RAY:
                        raise ValueError(
                            f"Ray {ray.__version__} lets every user of this machine into its "
                            f"cluster: install {_FIRST_PRIVATE_RAY} or later"
                        )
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


def _needs(jobs: Sequence[Job], worker: Worker, check_signals: Callable[[], None]) -> list[Needs]:
    """Of each job. The seeds of one config need the same."""
    configs = [dataclasses.replace(job.request, seed=None) for job in jobs]
    found = {
        config: job.needs(worker, check_signals)
        for config, job in dict(zip(configs, jobs, strict=True)).items()
    }
    if any(config.imports_modules() for config in found):
        worker.close()
    return [found[config] for config in configs]


def _train_on_worker(job: Job, threads: int, home: str | None) -> str | None:
    import ray

    # Ray would let a task that has asked for no GPU see them all.
    share = Share(threads, gpus=",".join(map(str, ray.get_gpu_ids())))
    # Cancelling the task raises KeyboardInterrupt here, which stops the run in good order.
    with _environment({"HOME": home} if home else {}), contextlib.closing(Worker(share)) as worker:
        return job.train_on(worker, lambda: None)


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
