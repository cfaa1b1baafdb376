"""Finding the values that an op changes in place, so that their definition cannot be trusted."""

from torch_mlir import ir

from .torch_values import name_of, producer, users
from .traversal import find_ops

_LIST_WRITES = ("append", "insert", "extend", "pop", "Delete", "_set_item", "sort", "add_")


class Writes:
    """The ops under `root` that touch a changed list or a changed tensor."""

    def __init__(self, root: ir.Operation) -> None:
        changed = {op.operands[0] for op in find_ops(root, _writes_its_first_operand)}
        lists = {value for value in changed if str(value.type) == "!torch.list<int>"}
        self._lists = lists
        # To fold one of these into a pooling would move a read across the write.
        self.unfoldable = {op for value in changed for op in (producer(value), *users(value))}

    def changes_a_list_of(self, op: ir.Operation) -> bool:
        return not self._lists.isdisjoint(op.operands)


def _writes_its_first_operand(op: ir.Operation) -> bool:
    name = name_of(op)
    if not (name.startswith("torch.aten.") and len(op.operands)):
        return False
    stem = name.split(".")[2]
    if str(op.operands[0].type).startswith("!torch.list"):
        return stem in _LIST_WRITES
    return stem.endswith("_") and not stem.endswith("__")
