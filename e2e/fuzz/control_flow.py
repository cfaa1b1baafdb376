"""Compare random ONNX branches, loops and recurrent layers on IREE with ONNX Runtime.

Each is compiled for IREE's own target, and for the portable one.
"""

import itertools
import sys
from random import Random

import numpy as np
import onnx.parser
from onnx import numpy_helper

from torch_mlir_pooling import CompilationError
from torch_mlir_pooling.drivers.compiled.entry import compile_with
from torch_mlir_pooling.drivers.compiled.options import Options

from ..support.runner import RIGHT, Verdict, exit_status, parser_for, run_logged
from .onnx_pools import run_onnx_runtime

TARGETS = ("iree-cpu", "cpu")
# A buffer that is freed too early shows only in some calls.
_CALLS = 30
# IREE's compiler gives up on a few portable modules with many loops, as docs/onnx.md says.
_TOO_DEEP = "beyond IREE"
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


class Flow:
    """Nodes over tensors of one shape. Some results are read much later, and some never."""

    def __init__(self, draw: Random):
        self.draw, self.nodes, self.live = draw, [], ["x"]
        self._names = map("v{}".format, itertools.count())
        for _ in range(draw.randint(3, 7)):
            results = self.names(draw.randint(1, 3))
            draw.choice([self.plain, self.branch, self.loop, self.loop])(results)
            self.live += draw.sample(results, draw.randint(1, len(results)))
        self.nodes.append(f"y = Sum({self.live[-1]}, {', '.join(draw.sample(self.live, 2))})")

    def names(self, count: int) -> list[str]:
        return list(itertools.islice(self._names, count))

    def computed(self, results: list[str], among: list[str]) -> str:
        forms = ["Identity({})", "Tanh({})", "Neg({})", "Add({}, {})", "Sub({}, {})"]
        calls = (self.draw.choice(forms).format(*self.draw.choices(among, k=2)) for _ in results)
        return "  ".join(map("{} = {}".format, results, calls))

    def condition(self) -> str:
        (total, holds), test = self.names(2), self.draw.choice(["Greater", "Less"])
        self.nodes.append(f"{total} = ReduceSum<keepdims=0>({self.draw.choice(self.live)})")
        self.nodes.append(f"{holds} = {test}({total}, zero)")
        return holds

    def plain(self, results: list[str]) -> None:
        self.nodes.append(self.computed(results, self.live))

    def branch(self, results: list[str]) -> None:
        sides = {side: self.names(len(results)) for side in ("then", "else")}
        graphs = ", ".join(
            f"{side}_branch = g () => ({_typed(ends)}) {{ {self.computed(ends, self.live)} }}"
            for side, ends in sides.items()
        )
        self.nodes.append(f"{', '.join(results)} = If({self.condition()}) <{graphs}>")

    def loop(self, results: list[str]) -> None:
        """One that stacks takes two or three trips, and any other takes none or two."""
        flag, trips, number, goes, more = self.names(5)
        stacks, carried = self.names(self.draw.random() < 0.4), self.names(len(results))
        ends = self.names(len(results + stacks))
        firsts = ", ".join(self.draw.choices(self.live, k=len(results)))
        body = self.computed(ends, self.live[-2:] + carried * 2)
        self.nodes.append(
            f"""{flag} = Cast<to=7>({self.condition()})
            {trips} = {"Add" if stacks else "Mul"}({flag}, two)
            {", ".join(results + stacks)} = Loop({trips}, "", {firsts})
            <body = g (int64 {number}, bool {goes}, {_typed(carried)})
                => (bool {more}, {_typed(ends)}) {{ {more} = Identity({goes})  {body} }}>"""
        )
        for stack in stacks:
            results += self.names(1)
            self.nodes.append(f"{results[-1]} = ReduceSum<keepdims=0>({stack}, first)")


def _typed(names: list[str]) -> str:
    return ", ".join(f"float[N, M] {name}" for name in names)


def _recurrences(draw: Random, noise, constants: dict) -> list[str]:
    nodes, last = [], "x"
    for n in range(draw.randint(1, 3)):
        op, way = draw.choice(list(_GATES)), draw.choice(["forward", "reverse", "bidirectional"])
        shape = 1 + (way == "bidirectional"), 4 * _GATES[op], 4
        constants |= {f"w{n}": noise(shape) / 2, f"r{n}": noise(shape) / 2}
        operands = f"{last}, w{n}, r{n}" + draw.choice(["", ", , lengths"])
        nodes.append(f'every{n}, h{n} = {op}<hidden_size=4, direction="{way}">({operands})')
        nodes.append(f"{(last := f'v{n}')} = ReduceSum<keepdims=0>(every{n}, second)")
    return [*nodes, f"y = Concat<axis=0>({draw.choice([last, f'h{n}', f'{last}, h{n}'])})"]


def drawn(seed: int) -> tuple[onnx.ModelProto, np.ndarray]:
    draw, numbers = Random(seed), np.random.default_rng(seed)

    def noise(shape):
        return numbers.standard_normal(shape, np.float32)

    constants = {"zero": np.float32(0), "two": 2, "first": [0], "second": [1]}
    if seed % 4 == 3:
        x = noise((draw.choice([5, 70]), 3, 4))
        constants["lengths"] = np.int32([len(x), 2, 3])
        nodes = _recurrences(draw, noise, constants)
    else:
        x, nodes = noise((draw.randint(2, 40), draw.randint(2, 40))), Flow(draw).nodes
    dynamic = draw.choice([0, 1, 2, 2])
    shape = ", ".join(map(str, [*"NM"[:dynamic], *x.shape[dynamic:]]))
    graph = f"g (float[{shape}] x) => () {{ {' '.join(nodes)} }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')
    model.graph.output.add(name="y")
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model, x


def check(model: onnx.ModelProto, x: np.ndarray, target: str) -> None:
    (wanted,) = run_onnx_runtime(model, {"x": x})
    run = compile_with(Options("iree", target=target, verify=False), model)
    for _ in range(_CALLS):
        np.testing.assert_allclose(run(x), wanted, rtol=1e-4, atol=1e-4)


def main() -> int:
    arguments = parser_for("fuzz.control_flow", __doc__, count=100).parse_args()

    def judge(names: list[str]) -> list[Verdict]:
        target, seed = names[0].split(" --seed ")
        try:
            check(*drawn(int(seed)), target)
        except CompilationError as error:
            if target == "cpu" and str(error).startswith("IREE's compiler"):
                return [(_TOO_DEEP, "")]
            raise
        return [(RIGHT, "")]

    seeds = itertools.count(arguments.seed)
    names = (f"{target} --seed {seed}" for seed in seeds for target in TARGETS)
    verdicts = run_logged(judge, itertools.islice(names, arguments.count), arguments)
    return exit_status(verdicts, (RIGHT, _TOO_DEEP))


if __name__ == "__main__":
    sys.exit(main())
