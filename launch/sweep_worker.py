"""Measures or trains what a sweep sends it. Only a sweep starts this, and a failure ends it."""

import contextlib
import gc
import os
import sys
from multiprocessing.connection import Connection

import pe_agents
from launch import cli
from launch.outcome import print_outcome
from pe_agents import registry
from pe_agents.sweeps import needs


def main(descriptor: str) -> None:
    registry.load()
    from pe_agents.training import program_reuse

    with Connection(int(descriptor)) as sweep, program_reuse.enabled():
        while True:
            try:
                request, folder, working_dir, log = sweep.recv()
            except (EOFError, ConnectionError):  # The sweep has ended.
                return
            gc.freeze()  # What TensorFlow keeps must not slow this run's collections.
            os.chdir(working_dir)
            with log.open("a") as output:
                for stream in (sys.stdout, sys.stderr):
                    os.dup2(output.fileno(), stream.fileno())
            if folder:
                files, bindings = request.gin_files, request.bindings
                print_outcome(pe_agents.train(files, bindings, name=request.label, root_dir=folder))
            answer = None if folder else needs.measure(request)
            gc.collect()
            with contextlib.suppress(ConnectionError):
                sweep.send(answer)


if __name__ == "__main__":
    cli.run(main)
