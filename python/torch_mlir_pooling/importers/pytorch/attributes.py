"""The Python values that hang on a model's modules, which a trace takes for constants."""

import contextlib
import itertools
import operator
import types
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from typing import Any
from unittest import mock

import torch

from ...torch_internals import version_of

_MISSING = object()
# What every module has, whatever its class.
_STANDARD = vars(torch.nn.Module()).keys() - {"training"}
# A call depends on these even if it is not seen to read them.
_ALWAYS_READ = {"forward", "_forward_hooks", "_forward_pre_hooks"}
_REGISTRIES = {"_parameters", "_buffers", "_modules"}
_DEEPEST_NESTING = 4
_OPAQUE = (torch.Tensor, torch.nn.Module, types.ModuleType, types.FunctionType, types.MethodType)


class Attribute:
    """A module's attribute as it is now, with its class's value and the items of its containers."""

    def __init__(self, path: str, module: torch.nn.Module, key: str) -> None:
        self.name = f"{path}.{key}".removeprefix(".")
        self.owner, self.key = vars(module), key
        self.value = self.owner.get(key, _MISSING)
        self._class = next((kind for kind in type(module).__mro__ if key in vars(kind)), object)
        self._default = vars(self._class).get(key)
        held = self._default if self.value is _MISSING else self.value
        self.contents = [(found, _items(found)) for found in _containers(held)]

    def has_changed(self) -> bool:
        return (
            self.owner.get(self.key, _MISSING) is not self.value
            or self.has_changed_in_class()
            or not all(_are_same(_items(found), items) for found, items in self.contents)
        )

    def has_changed_in_class(self) -> bool:
        return vars(self._class).get(self.key) is not self._default

    def restore(self) -> None:
        if self.value is _MISSING:
            self.owner.pop(self.key, None)
        else:
            self.owner[self.key] = self.value
        if self.has_changed_in_class():
            setattr(self._class, self.key, self._default)
        for container, items in self.contents:
            if not _are_same(_items(container), items):
                _refill(container, items)


class Snapshot:
    """The attributes of a model's modules, other than PyTorch's own."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._modules = dict(model.named_modules())
        self._attributes = {
            (p, key): Attribute(p, self._modules[p], key) for p, key in self._keys()
        }

    def changed(self) -> list[Attribute]:
        """Those that have been added, deleted, assigned or edited since, each as it was."""
        for path, key in self._keys() - self._attributes.keys():
            added = self._attributes[path, key] = Attribute(path, self._modules[path], key)
            added.value, added.contents = _MISSING, []
        return [attribute for attribute in self._attributes.values() if attribute.has_changed()]

    def _keys(self) -> set[tuple[str, str]]:
        return {
            (path, key)
            for path, module in self._modules.items()
            for key in {*vars(module), *_class_values(type(module))} - _STANDARD
        }


@contextlib.contextmanager
def attributes_kept(model: torch.nn.Module, but: Collection[str] = ()) -> Iterator[Snapshot]:
    """Afterwards, undo what a call did to the attributes, and to tensors that are no buffers."""
    snapshot = Snapshot(model)
    tensors = [tensor for tensor in plain_tensors_of(model).values() if not tensor.is_inference()]
    saved = [(tensor.detach(), version_of(tensor), tensor.detach().clone()) for tensor in tensors]
    try:
        yield snapshot
    finally:
        for attribute in snapshot.changed():
            if attribute.name not in but:
                attribute.restore()
        for tensor, version, value in saved:
            if version_of(tensor) != version:
                tensor.copy_(value)


def plain_tensors_of(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {
        f"{path}.{name}".removeprefix("."): value
        for path, module in model.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, torch.Tensor)
    }


@contextlib.contextmanager
def recording_reads(model: torch.nn.Module, names: set[str]) -> Iterator[None]:
    """Add to `names` each attribute of the model's modules that is read meanwhile."""
    # Export stands proxies in for some modules, and those share the modules' dictionaries.
    paths = {id(vars(module)): path for path, module in model.named_modules()}

    def read(module: torch.nn.Module, key: str) -> Any:
        path = paths.get(id(object.__getattribute__(module, "__dict__")))
        if path is not None:
            names.add(f"{path}.{key}".removeprefix("."))
        return object.__getattribute__(module, key)

    with mock.patch.object(torch.nn.Module, "__getattribute__", read):
        yield


class Watch:
    """Tells whether a model is as it was: its layers, weights and hooks, and the named attributes.

    It runs at every call, so it holds flat lists that are compared by identity.
    """

    def __init__(self, model: object, names: Collection[str]) -> None:
        attributes = list(_watched(model, names))
        containers = [found for attribute in attributes for found, _ in attribute.contents]
        places = [(attribute.owner, attribute.key) for attribute in attributes]
        places += [(found, key) for found in containers if isinstance(found, dict) for key in found]
        self._owners, self._keys = [owner for owner, _ in places], [key for _, key in places]
        self._values = list(self._present())
        self._containers, self._lengths = containers, list(map(len, containers))
        self._sequences = [found for found in containers if not isinstance(found, dict)]
        self._items = list(itertools.chain(*self._sequences))

    def holds(self) -> bool:
        return all(map(operator.is_, self._present(), self._values)) and self._containers_hold()

    def replaced_tensors(self) -> dict[int, torch.Tensor] | None:
        """The tensors that took others' places, by the others' ids. None if more changed."""
        successors: dict[int, torch.Tensor] = {}
        replaced = set()
        for old, new in zip(self._values, self._present(), strict=True):
            if torch.is_tensor(old) and torch.is_tensor(new):
                # A tensor that stands in two places is one weight of the trace, and must stay one.
                if successors.setdefault(id(old), new) is not new:
                    return None
                if new is not old:
                    replaced.add(id(old))
            elif not (
                new is old or (isinstance(old, int | float | str) and repr(new) == repr(old))
            ):
                return None
        if not self._containers_hold() or not replaced.isdisjoint(map(id, self._items)):
            return None
        return {old: successors[old] for old in replaced}

    def _present(self) -> Iterator[Any]:
        return map(dict.get, self._owners, self._keys, itertools.repeat(_MISSING))

    def _containers_hold(self) -> bool:
        return list(map(len, self._containers)) == self._lengths and (
            not self._items
            or all(map(operator.is_, itertools.chain(*self._sequences), self._items))
        )


def _class_values(kind: type) -> Iterator[str]:
    for base in kind.__mro__[: kind.__mro__.index(torch.nn.Module)]:
        for key, value in vars(base).items():
            if not (key.startswith("__") or hasattr(value, "__get__")):
                yield key


def _watched(model: object, names: Collection[str]) -> Iterator[Attribute]:
    keys: dict[str, set[str]] = {}
    for path, _, key in (name.rpartition(".") for name in names):
        keys.setdefault(path, set()).add(key)
    for path, module in model.named_modules() if isinstance(model, torch.nn.Module) else ():
        # Of what the class defines, its owner may override a value, but hardly a method.
        settings = {
            key
            for key in keys.get(path, set()) - _STANDARD
            if key in vars(module) or not callable(getattr(type(module), key, callable))
        }
        for key in settings | _ALWAYS_READ | _REGISTRIES:
            if not key.startswith("__"):
                yield Attribute(path, module, key)


def _containers(value: Any, depth: int = 0, is_in_object: bool = False) -> Iterator[Any]:
    """The containers in a value that can be edited. An object within another is not opened."""
    if not isinstance(value, dict | list | set | deque | tuple):
        is_opaque = isinstance(value, _OPAQUE)
        if is_in_object or is_opaque or not isinstance(getattr(value, "__dict__", None), dict):
            return
        value, is_in_object = vars(value), True
    if not isinstance(value, tuple):
        yield value
    if depth < _DEEPEST_NESTING:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _containers(item, depth + 1, is_in_object)


def _items(container: Iterable[Any]) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _are_same(items: list[Any], others: list[Any]) -> bool:
    return len(items) == len(others) and all(map(operator.is_, items, others))


def _refill(container: Any, items: list[Any]) -> None:
    container.clear()
    if isinstance(container, dict):
        for key, value in zip(items, items[len(items) // 2 :], strict=False):
            container[key] = value
    else:
        (container.update if isinstance(container, set) else container.extend)(items)
