"""Telling which of the user's ops made torch-mlir fail. Its own diagnostics seldom say."""

import bisect
import re
import signal
from collections.abc import Iterator
from typing import NamedTuple

from torch_mlir import ir
from torch_mlir.dialects import func

from .child_process import Failure, run_in_child
from .diagnostics import op_name_in, refusal_text
from .torch_dialect import is_value_tensor
from .torch_values import name_of
from .traversal import find_ops

_MOST_OPS, _MOST_CHARACTERS, _MOST_READ = 4, 240, 50_000
_DUMP = "// -----// IR Dump"
_LAST_CONVERSION = "torch-finalizing-backend-type-conversion"
_COMPLAINT = re.compile(
    r"error: (?:loc\(.*?\): )?(.*)\n(?:(?!.*error: ).*\n)*?.*see current operation: (.*)"
)
_OP = re.compile(r'\s*(?:%[^=]*= )?"?([\w.]+)(?:"\(.*name =)?(?: "([^"]*)")?(.*) (loc\(.*\))')
_ERROR = re.compile(r"error: (loc\(.*?\): )?(.*)((?:\n(?!.*error: ).*)*)")
_NAMED_PLACE = re.compile(r'fused<"[^"]+">\[(?:"[^"]*"|[^"\[\]])*\]')
_TENSOR = re.compile(r"!torch\.vtensor<(\[[^\]]*\]),([^>]*>?)>")
# These are left over only because an op that reads them is.
_BYSTANDER = re.compile(
    r"(?!torch\.|onnx\.)|torch\.(constant\.|vtensor\.|prim\.List|derefine|bind_|symbolic_)"
)


class _Culprit(NamedTuple):
    """An op of the lowered IR. Its location knows which op of the model it came from."""

    name: str
    location: ir.Location
    reason: str

    def __str__(self) -> str:
        return refusal_text(self.location, self.name, self.reason)


def explain(failure: Failure, module: ir.Module, passes: str) -> str:
    """How the passes ended on `module`, and then a line for each op at fault."""
    if failure.is_hang:
        return "crashed: it was stopped in what seems to be an endless loop"
    if failure.status < 0:
        reason = re.search(r"LLVM ERROR: .*", failure.log)
        cause = reason[0] if reason else signal.Signals(-failure.status).name
        return "\n".join([f"crashed ({cause}):", *map(str, _first_to_crash(module, passes))])
    complaints, _, dump = failure.log.partition(_DUMP)
    complaints = complaints[:_MOST_READ]
    culprits = list(_complained_of(complaints))
    # Before this pass, an op may be left only because its turn has not come.
    if not culprits and _LAST_CONVERSION in dump.partition("\n")[0]:
        culprits = list(_left_over(dump))
    # torch-mlir stops at the first op that it does not know, but the user needs to hear of all.
    culprits += [op for op in _left_over(dump) if _is_unknown(op.name)]
    distinct: dict[str, str] = {}
    for culprit in culprits:
        distinct.setdefault(str(culprit.location), str(culprit))
    lines = list(distinct.values()) or located_errors(complaints, module)
    more = [f"and {len(lines) - _MOST_OPS} more"] * (len(lines) > _MOST_OPS)
    return "\n".join(["failed:", *lines[:_MOST_OPS], *more])


def located_errors(log: str, module: ir.Module) -> list[str]:
    """The errors in a compiler's log that are about lowered ops, each under the user's op."""
    lines = []
    with module.context:
        for place, message, rest in _ERROR.findall(log[:_MOST_READ]):
            named = _NAMED_PLACE.findall(place + message)[:1] or _NAMED_PLACE.findall(rest)[-1:]
            locations = [parsed_location(f"loc({text})") for text in named]
            if missing := re.match(r"undefined symbol: (\w+)", message):
                name, message = f"math.{missing[1]}", f"IREE has no {missing[1]} function for f64"
                ops = find_ops(module.operation, lambda op: op.name.startswith("math."))
                doubles = (op for op in ops if str(op.result.type) == "f64")
                locations = [op.location for op in doubles if op.name == name]
            reason = message.partition(": %")[0][:_MOST_CHARACTERS]
            lines += [refusal_text(at, "", reason) for at in locations if op_name_in(at)]
    plain = [line[: 2 * _MOST_CHARACTERS] for line in log.splitlines() if "error:" in line]
    return list(dict.fromkeys(lines or plain))[:_MOST_OPS]


def parsed_location(location: str) -> ir.Location:
    # The bindings cannot parse a location by itself.
    return ir.Module.parse(f"module {{}} {location}").operation.location


def _is_unknown(name: str) -> bool:
    return name.startswith("torch.") and not ir.Context.current.is_registered_operation(name)


def _complained_of(log: str) -> Iterator[_Culprit]:
    for message, line in _COMPLAINT.findall(log):
        for culprit in _left_over(line):
            if re.match("failed to legalize|found an op that was marked", message):
                yield culprit
            else:
                yield culprit._replace(reason=f"{culprit.reason}: {message[:_MOST_CHARACTERS]}")


def _left_over(ir_text: str) -> Iterator[_Culprit]:
    for parts in filter(None, map(_OP.fullmatch, ir_text.splitlines())):
        name = parts[2] if parts[1] == "torch.operator" else parts[1]
        if not _BYSTANDER.match(name):
            operands = _TENSOR.findall(parts[3].rpartition("->")[0])[:_MOST_OPS]
            types = ", ".join(f"{element}{shape}" for shape, element in operands)
            reason = f"torch-mlir cannot lower {name}{f' of {types}' if types else ''}"
            yield _Culprit(name, parsed_location(parts[4]), reason)


def _first_to_crash(module: ir.Module, passes: str) -> Iterator[_Culprit]:
    """Bisect for the shortest start of the first function on which the passes crash."""

    def crashes(last: int) -> bool:
        shortened = module.operation.clone(ip=False).operation
        _end_after(_first_function(shortened), last)
        outcome = run_in_child(shortened, passes)
        return isinstance(outcome, Failure) and outcome.status < 0

    ops = list(_first_function(module.operation).entry_block.operations)
    suspects = [n for n, op in enumerate(ops) if not _BYSTANDER.match(name_of(op.operation))]
    for position in suspects[bisect.bisect_left(suspects, True, key=crashes) :][:1]:
        name = name_of(ops[position].operation)
        yield _Culprit(name, ops[position].location, f"torch-mlir crashes on {name}")


def _first_function(module: ir.Operation) -> func.FuncOp:
    return next(op for op in module.regions[0].blocks[0] if isinstance(op, func.FuncOp))


def _end_after(function: func.FuncOp, last: int) -> None:
    """Drop the later ops, and return every tensor so that no earlier op is dead."""
    ops = list(function.entry_block.operations)
    for op in reversed(ops[last + 1 :]):
        op.erase()
    values = [v for op in ops[: last + 1] for v in op.results if is_value_tensor(v.type)]
    with ir.InsertionPoint(function.entry_block), function.location:
        func.ReturnOp(values)
    kind = ir.FunctionType.get(function.type.inputs, [value.type for value in values])
    function.attributes["function_type"] = ir.TypeAttr.get(kind)
    if "res_attrs" in function.attributes:
        del function.attributes["res_attrs"]
