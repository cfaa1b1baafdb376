"""Send every op of PyTorch's OpInfo through `compile`, unverified, and compare it with eager."""

import argparse
import collections
import functools
import json
import logging
import os
import re
import sys
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from random import Random

import torch
import torch.utils._pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from tqdm import tqdm

from torch_mlir_pooling import PoolingError

from . import backends
from .isolation import Crash, run_isolated
from .tables import markdown

RIGHT, REFUSED, WRONG, CRASHED = KINDS = "right", "refused", "WRONG", "CRASHED"
DTYPES = ("float32", "uint8")
# Only the shapes and types of these ops' results are defined. So it is with random ops.
_UNDEFINED = re.compile(r"(new_)?empty|resize_")
# These may pick any of several equal elements, so only their values are compared.
_ANY_TIE = ("topk", "kthvalue")


@functools.cache
def infos() -> dict:
    from torch.testing._internal.common_methods_invocations import op_db

    return {info.full_name: info for info in op_db}


def _is_tensor(leaf) -> bool:
    return isinstance(leaf, torch.Tensor)


class _Samples(torch.nn.Module):
    """Calls an op on each sample. The samples' tensors are the inputs, so nothing is folded."""

    def __init__(self, info, samples):
        super().__init__()
        self.info = info
        leaves, self.tree = pytree.tree_flatten([(s.input, s.args, s.kwargs) for s in samples])
        # In a closure, so that export does not take them for the model's own tensors.
        self.tensors = lambda: [leaf.clone() for leaf in leaves if _is_tensor(leaf)]
        self.leaves = [torch.Tensor if _is_tensor(leaf) else leaf for leaf in leaves]

    def forward(self, *tensors):
        given = iter(tensors)
        calls = self.tree.unflatten([next(given) if x is torch.Tensor else x for x in self.leaves])
        return [pytree.tree_leaves(self.info.op(x, *rest, **named)) for x, rest, named in calls]


@dataclass(frozen=True)
class Trial:
    """Some samples of one op in one type, compiled as one program."""

    op: str
    dtype: str
    backend: str = "iree"
    most: int = 2
    seed: int = 0

    def samples(self) -> list:
        """Those that eager takes. One with a tensor of several elements comes first."""
        info = infos()[self.op]
        torch.manual_seed(self.seed)
        samples = list(info.sample_inputs("cpu", getattr(torch, self.dtype)))
        Random(f"{self.seed}/{self.op}/{self.dtype}").shuffle(samples)
        rich = [s for s in samples if _is_tensor(s.input) and s.input.numel() > 1][:1]
        taken = []
        for sample in [*rich, *(s for s in samples if not any(s is first for first in rich))]:
            if len(taken) < self.most and _eager(info, [sample]) is not None:
                taken.append(sample)
        return taken

    def run(self) -> list[tuple[str, str]]:
        """A kind of outcome for each sample, and its details."""
        logging.disable(logging.CRITICAL)
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._outcomes(self.samples())
        finally:
            logging.disable(logging.NOTSET)

    def _outcomes(self, samples: list) -> list[tuple[str, str]]:
        if not samples:
            return []
        info = infos()[self.op]
        model = _Samples(info, samples)
        try:
            run = backends.compile_on(self.backend, model, model.tensors(), verify=False)
            found = run(*model.tensors())
        except Exception as error:
            if len(samples) > 1:
                return [outcome for sample in samples for outcome in self._outcomes([sample])]
            kind = REFUSED if isinstance(error, PoolingError) else CRASHED
            return [(kind, f"{type(error).__name__}: {str(error)[:600]}")]
        return list(map(functools.partial(_compared, info), samples, found, _eager(info, samples)))


def _eager(info, samples: list) -> list | None:
    model = _Samples(info, samples)
    try:
        return model(*model.tensors())
    except Exception:
        return None


def _compared(info, sample, found: list, wanted: list) -> tuple[str, str]:
    if _UNDEFINED.match(info.name) or _is_random(info, sample):
        found, wanted = pytree.tree_map_only(torch.Tensor, torch.zeros_like, (found, wanted))
    if info.name in _ANY_TIE:
        found, wanted = found[:1], wanted[:1]
    try:
        for ours, theirs in zip(found, wanted, strict=True):
            is_exact = _is_tensor(theirs) and not (theirs.is_floating_point() or theirs.is_complex())
            within = 0 if is_exact else 1e-4
            torch.testing.assert_close(ours, theirs, rtol=within, atol=within, equal_nan=True)
    except (AssertionError, TypeError, ValueError) as error:
        return WRONG, f"{' '.join(str(error).split())[:300]} {sample.summary()[:400]}"
    return RIGHT, ""


class _Draws(TorchDispatchMode):
    """Notes whether a call reaches an op that draws random numbers."""

    happen = False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        before = torch.get_rng_state()
        result = op(*args, **kwargs or {})
        self.happen |= not torch.equal(before, torch.get_rng_state())
        return result


def _is_random(info, sample) -> bool:
    with _Draws() as draws:
        _eager(info, [sample])
    return draws.happen


def trials(dtypes=DTYPES, **options) -> list[Trial]:
    return [
        Trial(name, dtype, **options)
        for dtype in dtypes
        for name, info in infos().items()
        if getattr(torch, dtype) in info.supported_dtypes("cpu")
    ]


def _fails(outcomes: list) -> bool:
    return any(kind in (WRONG, CRASHED) for kind, _ in outcomes)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m e2e.all_ops", description=__doc__)
    add = parser.add_argument
    add("--backend", choices=[b for b in backends.ALL_BACKENDS if b != "native"], default="iree")
    add("--dtypes", nargs="+", default=DTYPES, metavar="DTYPE")
    add("--ops", default="", metavar="REGEX", help="run only the ops whose names match")
    add("--most", type=int, default=2, help="take at most this many samples of each op")
    add("--seed", type=int, default=0)
    add("--jobs", type=int, default=os.cpu_count())
    add("--log", type=Path, metavar="FILE", help="keep the outcomes here, and go on from them")
    add("--retry", action="store_true", help="run the ops that the log has as failed again")
    return parser.parse_args()


def main() -> int:
    given = _parse()
    chosen = trials(given.dtypes, backend=given.backend, most=given.most, seed=given.seed)
    chosen = [trial for trial in chosen if re.search(given.ops, trial.op)]
    lines = given.log.read_text().splitlines() if given.log and given.log.exists() else []
    done = {Trial(**trial): outcomes for trial, outcomes in map(json.loads, lines)}
    pending = [t for t in chosen if t not in done or (given.retry and _fails(done[t]))]

    torch.set_num_threads(1)
    tqdm.monitor_interval = 0
    # Each worker would import PyTorch's compilers anew.
    Trial("abs", "float32", "refbackend").run()
    results = run_isolated(Trial.run, pending, given.jobs, per_process=200)
    for trial, outcomes in tqdm(results, total=len(pending), disable=None, unit="op"):
        done[trial] = [(CRASHED, str(outcomes))] if isinstance(outcomes, Crash) else outcomes
        if given.log:
            with given.log.open("a") as log:
                print(json.dumps([asdict(trial), done[trial]]), file=log)
    counts = collections.Counter((t.dtype, kind) for t in chosen for kind, _ in done[t])
    counts.update((trial.dtype, "ops") for trial in chosen if done[trial])
    for trial in chosen:
        for kind, detail in done[trial]:
            if kind in (WRONG, CRASHED):
                print(f"{kind} {trial.op} {trial.dtype}: {detail}")
    rows = [[dtype, *(counts[dtype, kind] for kind in ("ops", *KINDS))] for dtype in given.dtypes]
    print(markdown(["type", "ops", *(f"samples {kind}" for kind in KINDS)], rows))
    return int(not chosen or any(_fails(done[trial]) for trial in chosen))


if __name__ == "__main__":
    sys.exit(main())
