"""Compare random pooling calls with PyTorch eager, each in a process of its own."""

import argparse
import collections
import gc
import itertools
import json
import multiprocessing
import multiprocessing.connection
import os
import shlex
import signal
import sys
from random import Random

import torch
from tqdm import tqdm

from torch_mlir_pooling.planner.kernels.choice import KERNELS
from torch_mlir_pooling.planner.linalg.strategies import STRATEGIES
from torch_mlir_pooling.targets.processors import VECTOR_BITS_VARIABLE

from . import cases
from .random_cases import random_case

_SECONDS_PER_CASE = 180


def _run(trials, outcomes) -> None:
    for case, backend, strategy, vector_bits in trials:
        signal.alarm(_SECONDS_PER_CASE)
        os.environ[VECTOR_BITS_VARIABLE] = vector_bits or ""
        try:
            report = cases.check(case, backend, strategy=strategy)
            outcomes.send((None, [entry.strategy for entry in report]))
        except Exception as error:
            outcomes.send((f"{type(error).__name__}: {str(error)[:700]}", []))
    os._exit(0)


def _rerun_command(case, backend, strategy, vector_bits) -> str:
    words = ["python", "-m", "e2e.fuzz", "--backend", backend, "--case", str(case)]
    words += ["--strategy", strategy] * bool(strategy) + ["--vector-bits", vector_bits] * bool(
        vector_bits
    )
    return shlex.join(words)


def _trials(arguments):
    """Half of the cases take the planner's choice, and half a forced strategy."""
    if arguments.case:
        yield (
            cases.Case(**json.loads(arguments.case)),
            arguments.backend,
            arguments.strategy,
            arguments.vector_bits,
        )
        return
    is_native = arguments.backend == "native"
    for number in range(arguments.count):
        random = Random(f"{arguments.seed}/{number}")
        forced = random.choice([*(KERNELS if is_native else STRATEGIES)]) if number % 2 else None
        bits = random.choice(["128", "256", "512"]) if is_native else None
        yield (
            random_case(random),
            arguments.backend,
            arguments.strategy or forced,
            arguments.vector_bits or bits,
        )


def _outcomes(trials, jobs: int, per_process: int):
    """Run the trials in forked processes. Yields each, its failure or None, and its strategies."""
    fork, running = multiprocessing.get_context("fork"), {}

    def start(pending: list) -> None:
        ours, theirs = fork.Pipe(duplex=False)
        running[ours] = fork.Process(target=_run, args=(pending, theirs)), pending
        running[ours][0].start()
        theirs.close()

    while True:
        while len(running) < jobs and (batch := list(itertools.islice(trials, per_process))):
            start(batch)
        if not running:
            return
        for pipe in multiprocessing.connection.wait(list(running)):
            process, pending = running[pipe]
            trial = pending.pop(0)
            try:
                yield trial, *pipe.recv()
            except EOFError:
                process.join()
                yield trial, f"crashed with status {process.exitcode}", []
                if pending:
                    start(pending)
                pending = []
            if not pending:
                del running[pipe]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m e2e.fuzz", description=__doc__)
    parser.add_argument("--backend", choices=("native", "refbackend", "iree"), default="native")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument(
        "--per-process",
        type=int,
        default=1,
        metavar="N",
        help="run N cases in each process, which is faster; a crash still names its case",
    )
    parser.add_argument("--strategy")
    parser.add_argument("--vector-bits", choices=("128", "256", "512"))
    parser.add_argument("--case", help="run this one case, given as JSON")
    arguments = parser.parse_args()

    # A thread pool does not survive a fork. The warm-up spares each child the lazy imports.
    torch.set_num_threads(1)
    warm_up = cases.Case("max_pool2d", [2, 2, 6, 6], [[2, 2]], dynamic=[0], grad=True)
    cases.check(warm_up, "native" if arguments.backend == "native" else "refbackend")
    gc.freeze()

    total, failures, used = 1 if arguments.case else arguments.count, 0, collections.Counter()
    outcomes = _outcomes(_trials(arguments), arguments.jobs, arguments.per_process)
    interval = 0.2 if sys.stderr.isatty() else 30
    tqdm.monitor_interval = 0
    for trial, failure, strategies in tqdm(
        outcomes, total=total, mininterval=interval, unit="case"
    ):
        used.update(strategies)
        if failure:
            failures += 1
            tqdm.write(f"\n{failure}\n  {_rerun_command(*trial)}")
            sys.stdout.flush()
    print("strategies:", ", ".join(f"{name} {count}" for name, count in used.most_common()))
    print(f"{total - failures} passed, {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
