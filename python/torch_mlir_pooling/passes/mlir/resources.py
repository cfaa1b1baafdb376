"""Weights, which lie beside the IR as `dense_resource` attributes, without copies in text."""

import contextlib
import math
import re
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch_mlir import ir

from .traversal import find_ops

# Smaller ones may be shapes or scales, which torch-mlir's patterns read.
_FEWEST_SET_ASIDE = 1 << 16
_SET_ASIDE = re.compile(r"dense_resource<set_aside_(\d+)")
_CONSTANTS = ("arith.constant", "torch.vtensor.literal")
# A later version has one more section after the strings.
_PLAIN_BYTECODE = 4


def is_resource(attribute: ir.Attribute) -> bool:
    is_dense = isinstance(attribute, ir.DenseElementsAttr)
    return not is_dense and str(attribute).startswith("dense_resource")


def is_large(attribute: ir.Attribute) -> bool:
    return is_resource(attribute) and math.prod(attribute.type.shape) >= _FEWEST_SET_ASIDE


def resource_bytes(attribute: ir.Attribute) -> bytes:
    """The contents, or nothing if they were elided. The bindings have no accessor for them.

    MLIR writes bytecode in pieces, and a blob is the one before the two of the table of strings.
    """
    pieces = _bytecode_of(attribute)
    has_blob = len(pieces) > len(_bytecode_of(_without_blob("elided", attribute.type)))
    return pieces[-3] if has_blob and 0 not in attribute.type.shape else b""


def elements_of(attribute: ir.Attribute, dtype: str) -> NDArray[Any] | None:
    if is_resource(attribute):
        return np.frombuffer(resource_bytes(attribute), dtype)
    if not isinstance(attribute, ir.DenseElementsAttr):
        return None
    if dtype != "bfloat16":
        return np.array(attribute)
    # Of bf16, the bindings can read only a splat.
    splat = attribute.get_splat_value().value if attribute.is_splat else None
    return None if splat is None else np.full(attribute.type.shape, splat)


@contextlib.contextmanager
def weights_set_aside(module: ir.Module) -> Iterator[None]:
    """Within this the large weights have no contents, so that a child process copies none."""
    weights: list[ir.Attribute] = []
    for op in _large_constants(module):
        weights.append(op.attributes["value"])
        op.attributes["value"] = _without_blob(f"set_aside_{len(weights) - 1}", weights[-1].type)
    try:
        yield
    finally:
        for op in _large_constants(module) if weights else ():
            if number := _SET_ASIDE.match(str(stand_in := op.attributes["value"])):
                op.attributes["value"] = _with_type(weights[int(number[1])], stand_in.type)


def _large_constants(module: ir.Module) -> list[ir.Operation]:
    found = find_ops(module.operation, lambda op: op.name in _CONSTANTS)
    return [op for op in found if is_large(op.attributes["value"])]


def _with_type(weight: ir.Attribute, kind: ir.Type) -> ir.Attribute:
    """Lowering takes the sign off a type of integers."""
    if weight.type == kind:
        return weight
    if not (data := resource_bytes(weight)):
        return _without_blob("elided", kind)
    return ir.DenseResourceElementsAttr.get_from_buffer(data, "weight", kind, alignment=8)


def _without_blob(name: str, kind: ir.Type) -> ir.Attribute:
    return ir.Attribute.parse(f"dense_resource<{name}> : {kind}", kind.context)


def _bytecode_of(attribute: ir.Attribute) -> list[bytes]:
    holder = ir.Module.create(ir.Location.unknown(attribute.context))
    holder.operation.attributes["holder.resource"] = attribute
    pieces: list[bytes] = []
    holder.operation.write_bytecode(types.SimpleNamespace(write=pieces.append), _PLAIN_BYTECODE)
    return pieces
