"""PyTorch's groups of parameters, each with options of its own.

A group lists arrays, and an optimiser keeps none. So each array is known by its path in the modules that hold them all.
"""

from __future__ import annotations

import copy
import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

from lantern.compiler.library.transforms.parameters import complain
from lantern.compiler.stage.rules import declare
from lantern.model import Model, live_models
from lantern.nn import contents
from lantern.trees import PYTHON


class Group(NamedTuple):
    parameters: list[Any]
    options: dict[str, Any]


def groups_in(given: Any, known_options: Collection[str]) -> list[Group] | None:
    """None if it is a model, which may also be a list of dicts with the key "params"."""
    if not isinstance(given, list | tuple) or not given or not all(type(x) is dict and "params" in x for x in given):
        return None
    if not any(name in known_options for group in given for name in group):
        lists = [group["params"] for group in given]
        if not all(isinstance(each, Iterator | contents.Parameters) or _is_from_a_module(each) for each in lists):
            return None
    if unknown := [name for group in given for name in group if name not in ("params", "name", *known_options)]:
        raise TypeError(f"a group of parameters has the option {unknown[0]!r}; there are {', '.join(known_options)}")
    return [Group(_arrays_in(x["params"]), {name: x[name] for name in known_options if name in x}) for x in given]


def _is_array(x: Any) -> bool:
    return PYTHON.dtype_of(x) is not None


def _is_from_a_module(listed: Any) -> bool:
    return isinstance(listed, list | tuple) and all(map(_is_array, listed)) and bool(_holders_of(listed))


def _arrays_in(listed: Any) -> list[Any]:
    items = [listed] if _is_array(listed) or isinstance(listed, Model) else list(listed)
    items = [each[-1] if isinstance(each, tuple) else each for each in items]  # as from `named_parameters`
    found = [x for each in items for x in (contents.parameters(each) if isinstance(each, Model) else [each])]
    if strays := [x for x in found if not _is_array(x)]:
        raise TypeError(f'"params" must hold arrays or modules, not a {type(strays[0]).__name__}')
    return found


def _holders_of(parameters: Collection[Any]) -> list[dict[int, str]]:
    """For each module that has them all, the names of its parameters."""
    models = [model for reference in live_models.valuerefs() if (model := reference()) is not None]
    named = ({id(x): name for name, x in _own_parameters(model)} for model in models)
    return [names for names in named if all(id(x) in names for x in parameters)]


def _own_parameters(model: Any) -> contents.Named:
    try:
        return contents.named_parameters(model)
    except TypeError:  # it cannot be trained, which is no concern of another model's optimiser
        return ()


def _digest(names: Iterable[str]) -> str:
    return hashlib.sha256(json.dumps(sorted(names)).encode()).hexdigest()


def spellings_of(parameters: list[Any]) -> str:
    """JSON: by the digest of all the names in a module that holds them all, their names there.

    It has null for a digest that stands for several orders of them.
    """
    if len({id(x) for x in parameters}) < len(parameters):
        raise ValueError("an array is listed twice among the groups of parameters")
    if not parameters or not (holders := _holders_of(parameters)):
        raise ValueError(
            "the groups must hold parameters of one module, which `update` is then given; put separate modules in a"
            " common one, such as `nn.ModuleList([encoder, decoder])`, or make an optimiser for each"
        )
    found: dict[str, list[str] | None] = {}
    for names in holders:
        key, spelling = _digest(names.values()), [names[id(x)] for x in parameters]
        found[key] = spelling if found.get(key, spelling) == spelling else None
    return json.dumps(found, sort_keys=True)


@declare()
def with_numbers(trained: tuple[tuple[Any, ...], ...], named: tuple[Any, ...], spellings: str) -> Any:
    """What `trained_arrays` gives for the parameters of the groups, each after its number among those."""
    found, key = json.loads(spellings), _digest(name for name, _ in named)
    if key not in found:
        complain("`update` must be given a module that held the optimiser's groups when the optimiser was made")
    if found[key] is None:
        complain("several modules like this one hold the optimiser's groups in different places; delete the others")
    numbers = {name: str(number) for number, name in enumerate(found[key])}
    return tuple((numbers[each[0]], each) for each in trained if each[0] in numbers)


class GroupOptions(MutableMapping[str, Any]):
    """An item of `param_groups`. Setting an option changes the optimiser."""

    def __init__(self, group: Any) -> None:
        self._group, self._names = group, ("lr", *group._settable)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, name: str) -> Any:
        return getattr(self._group, self._known(name))

    def __setitem__(self, name: str, value: Any) -> None:
        if self._known(name) == "lr":
            self._group.lr = value
            return
        options: Mapping[str, Any] = {each: self[each] for each in self._group._settable} | {name: value}
        (trial := copy.copy(self._group))._configure(**options)
        setattr(self._group, name, getattr(trial, name))

    def __delitem__(self, name: str) -> None:
        raise TypeError("an option cannot be deleted")

    def __repr__(self) -> str:
        return repr(dict(self))

    def _known(self, name: str) -> str:
        if name not in self._names:
            raise KeyError(f"{name!r} is not among the group's options: {', '.join(self._names)}")
        return name
