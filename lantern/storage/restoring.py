"""Builds a value from the nodes of a file, and checks it against `like`."""

from __future__ import annotations

import bisect
import copy
import dataclasses
import enum
import itertools
from collections import defaultdict
from functools import cached_property
from typing import Any

from lantern import arrays, patterns, trees
from lantern.nn import sparse_states, states
from lantern.nn.randomness import RandomStream
from lantern.storage import foreign, generators, matrices, migration, modules, objects
from lantern.storage.catalog import Catalog
from lantern.storage.describing import Description
from lantern.storage.files import BadFile, Tensor
from lantern.storage.layout import NUMBERS, ROOT_KEY, Node, entries_of, joined, place
from lantern.storage.links import Links
from lantern.storage.nesting import MAX_DEPTH, Descent, finish
from lantern.storage.tensors import Tensors, require_keys


class Fit(enum.Enum):
    """How closely a part of the file must match the same part of `like`."""

    LOOSE = enum.auto()  # in a list or tree: the file decides on all but dtypes
    CLOSE = enum.auto()  # the same keys and classes, and the same shapes of float arrays
    EXACT = enum.auto()  # in an optimiser: the same shapes of all arrays, also in lists


def restore(nodes: list[Node] | None, tensors: dict[str, Tensor], like: Any) -> tuple[Any, list[str]]:
    """The value, and what the user must know of it. A file without nodes is taken to have those of `like`."""
    tensors = tensors if nodes else dict(states.upgraded(tensors, states.former_names(like)))
    keys = sorted(tensors)

    def has_tensors_at(path: str) -> bool:
        after = bisect.bisect_left(keys, f"{path}.")
        return path in tensors or (after < len(keys) and keys[after].startswith(f"{path}."))

    example = Description(like) if nodes else Description(like, has_tensors_at)
    builder = _Builder(nodes, tensors if nodes else foreign.as_pytorch_loads(tensors, example), example)
    made = finish(builder.build(0, like, None, Fit.CLOSE), _too_deep())
    made, unlinked = builder.links.finished(made, like)
    return made, builder.doubts + unlinked


def flattened(nodes: list[Node], tensors: dict[str, Tensor]) -> tuple[dict[str, Any], list[str]]:
    """As `restore`, without `like`: the tensors, and then each sparse matrix that is in no module, by its path."""
    flat: dict[str, Any] = {key: tensor.widened() for key, tensor in tensors.items()}
    if not (places := list(matrices.places_in(nodes))):
        return flat, []
    if not matrices.can_be_made():
        return flat, ["the sparse matrices are given only as their tensors, since SciPy is not installed"]
    builder = _Builder(nodes, tensors, Description(None))
    for path, index in places:
        wanted = ROOT_KEY if path is None else path
        keys = itertools.chain([wanted], (f"{wanted}~{number}" for number in itertools.count(2)))
        flat[next(key for key in keys if key not in flat)] = finish(builder.bare_matrix(index, path), _too_deep())
    return flat, []


def _too_deep() -> BadFile:
    return BadFile(f"it is nested more than {MAX_DEPTH} levels deep")


class _Builder:
    """Where `like` has nothing to say about a part, it is None."""

    def __init__(self, nodes: list[Node] | None, tensors: dict[str, Tensor], like: Description) -> None:
        self.nodes, self.is_foreign = nodes or like.nodes, nodes is None
        self.tensors, self.catalog = Tensors(self.nodes, tensors), Catalog(like, self.nodes)
        self.built: dict[int, Any] = {}
        self.copies: dict[int, Any] = {}  # of the parts of like's modules, by identity
        self.links, self.assembler = Links(), matrices.Assembler()
        self.doubts: list[str] = []
        is_whole = all(node.get("whole") for node in self.nodes if node["kind"] == "module")
        self.has_other_parameters = not is_whole and any(map(migration.had_other_parameters, like.modules()))

    def build(self, index: int, like: Any, path: str | None, fit: Fit) -> Descent:
        node = self.nodes[index]
        kind = node["kind"]
        if kind == "code" or (kind == "none" and fit is not Fit.LOOSE and objects.kind_of(like) == "code"):
            return self._code(node, like, path, fit)
        if kind == "none":
            return None
        if fit is Fit.CLOSE and {node.get("class"), type(like).__name__} & self.catalog.trees:
            fit = Fit.LOOSE if kind == objects.kind_of(like) else fit
        if like is not None and not self._agrees(node, like):
            if fit is not Fit.LOOSE or objects.needs_example(type(like)):
                raise self._mismatch(index, like, path)
            like = None
        if kind == "array":
            array = objects.array_of(like) if objects.kind_of(like) == "array" else None
            is_parameter = array is not None and array.dtype.kind in "fc" and array.size > 0
            made = self.tensors.array(index, array, fit is Fit.EXACT or (fit is Fit.CLOSE and is_parameter))
            if made.ndim and like is not None and array is None and fit is not Fit.LOOSE:
                raise self._mismatch(index, like, path)
            return self.links.noted(like, made)
        if index in self.built:
            return self.built[index]
        if "items" not in node:
            return self.links.noted(like, self._leaf(index, like, path))
        if objects.kind_of(like) == "module" or (kind == "module" and like is None):
            made = self._module(node, self._example(node, path) if like is None else like, path)
        elif kind == "record":
            made = yield from self._record(index, like, path, fit)
        elif kind in ("list", "tuple"):
            made = yield from self._sequence(index, like, path, fit)
        else:
            made = yield from self._dict(index, like, path, fit)
        # A tuple on a cycle has been built meanwhile, from inside itself.
        return self.links.noted(like, self.built.setdefault(index, made))

    def _agrees(self, node: Node, like: Any) -> bool:
        kinds = {node["kind"], objects.kind_of(like)}
        if kinds in ({"record"}, {"enum"}):
            return node["class"] == type(like).__name__
        if kinds <= {*NUMBERS, "bigint", "array"}:
            return node["kind"] == "array" or objects.array_of(like).ndim == 0
        return len(kinds) == 1 or kinds == {"dict", "module"}

    def _mismatch(self, index: int, like: Any, path: str | None) -> BadFile:
        node = self.nodes[index]
        found = self.tensors.describe(index) if node["kind"] == "array" else f"a {node.get('class', node['kind'])}"
        wanted = f"{like.dtype} of shape {like.shape}" if arrays.is_array(like) else f"a {type(like).__name__}"
        return BadFile(f"{place(path)} is {found} in the file, but {wanted} in `like`")

    def _leaf(self, index: int, like: Any, path: str | None) -> Any:
        node = self.nodes[index]
        if node["kind"] in NUMBERS:
            return self.tensors.number(index)
        if node["kind"] == "str":
            return node["text"]
        if node["kind"] == "enum":
            cls = self._class(node, like, path)
            if not issubclass(cls, enum.Enum) or node["name"] not in cls.__members__:
                raise BadFile(f"{place(path)} is {node['name']!r} in the file, which is no member of {cls.__name__}")
            return cls[node["name"]]
        try:
            made = int(node["digits"]) if node["kind"] == "bigint" else generators.source_of(node)
        except ValueError as error:
            raise BadFile(f"it is damaged: {place(path)} is not a valid {node['kind']} ({error})") from None
        if isinstance(made, RandomStream) and isinstance(like, RandomStream):
            made.state = arrays.beside(like.state, made.state)
        return self.built.setdefault(index, made)

    def _code(self, node: Node, like: Any, path: str | None, fit: Fit) -> Any:
        # Where shapes differ, the function at the same place may well be another.
        if objects.kind_of(like) == "code" and (fit is not Fit.LOOSE or objects.name_of_code(like) == node["name"]):
            return like
        return _only(self.catalog.code[node["name"]], f"the function {node['name']!r}", path)

    def _class(self, node: Node, like: Any, path: str | None) -> type:
        if like is not None:
            return type(like)
        if matrices.stands_for_one(node) and not self.catalog.classes[node["class"]]:
            return matrices.class_of(node, path)
        return _only(list(self.catalog.classes[node["class"]]), f"of the class {node['class']!r}", path)

    def _example(self, node: Node, path: str | None) -> Any:
        found = [each for each in self.catalog.examples[node["class"]] if objects.kind_of(each) == node["kind"]]
        return _only(found, f"a {node['class']}", path)

    def _parts(self, entries: dict[Any, int], likes: dict[Any, Any], path: str | None, fit: Fit) -> Descent:
        parts = {}
        for key, item in entries.items():
            parts[key] = yield self.build(item, likes.get(key), joined(path, key), fit)
        return parts

    def _sequence(self, index: int, like: Any, path: str | None, fit: Fit) -> Descent:
        entries, likes = entries_of(self.nodes[index]), dict(enumerate(like or ()))
        is_list = self.nodes[index]["kind"] == "list"
        if is_list and fit is Fit.CLOSE:
            fit = Fit.LOOSE
        if fit is not Fit.LOOSE and likes:
            _require_same_keys(entries, likes, path)
        if not is_list:
            return tuple((yield from self._parts(entries, likes, path, fit)).values())
        if len({each.dtype.name if arrays.is_array(each) else type(each) for each in likes.values()}) == 1:
            likes = dict.fromkeys(entries, like[-1]) | likes
        made = self.built[index] = []
        made += (yield from self._parts(entries, likes, path, fit)).values()
        return made

    def _dict(self, index: int, like: Any, path: str | None, fit: Fit) -> Descent:
        entries = entries_of(self.nodes[index])
        if self.nodes[index]["kind"] == "module":
            entries = self._arrays_among(entries)
        if fit is not Fit.LOOSE and like:
            _require_same_keys(entries, like, path)
        made = self.built[index] = {}
        made.update((yield from self._parts(entries, like or {}, path, fit)))
        if fit is not Fit.LOOSE:  # the order of keys is compiled in, so it had better stay like's
            made.update({key: made.pop(key) for key in like or ()})
        return made

    def _arrays_among(self, entries: dict[Any, int]) -> dict[Any, int]:
        return {key: item for key, item in entries.items() if self.nodes[item]["kind"] not in ("generator", "stream")}

    def _record(self, index: int, like: Any, path: str | None, fit: Fit) -> Descent:
        node, entries = self.nodes[index], entries_of(self.nodes[index])
        cls: Any = self._class(node, like, path)
        if trees.pattern_names(cls):
            return (yield from self._matrix(index, cls, _without(entries, set(patterns.NOTES)), like, path, fit))
        if objects.needs_example(cls):
            like, fit = self._example(node, path) if like is None else like, Fit.EXACT
        elif not objects.is_record_class(cls):
            raise BadFile(f"{place(path)} is a record in the file, which a {cls.__name__} is not")
        elif like is None:
            like, fit = next(iter(self.catalog.examples[node["class"]]), None), Fit.LOOSE
        likes = {} if like is None else objects.contents_of(like)
        if issubclass(cls, tuple):
            _require_same_keys(entries, dict.fromkeys(cls._fields), path)
            parts = yield from self._parts(entries, likes, path, fit)
            return tuple.__new__(cls, [parts[name] for name in cls._fields])
        if isinstance(like, objects.Resumable):
            likes = {name: x for name, x in likes.items() if name in entries or name not in like._optional}
        optional = {"former_names"} if objects.is_optimizer(cls) else set()
        _require_attributes(cls, _without(entries, optional), _without(likes, optional), path, fit)
        if isinstance(like, objects.Resumable):
            return _resumed(like, (yield from self._parts(entries, likes, path, fit)), path)
        made = self.built[index] = trees.new_record(cls, {})
        if objects.is_optimizer(cls):
            parts = yield from self._optimizer(entries, likes, path)
        else:
            parts = yield from self._parts(entries, likes, path, fit)
        try:
            trees.set_attributes(made, parts)
        except KeyError as error:
            require_keys((), [joined(path, error.args[0])])
        return made

    def _matrix(self, index: int, cls: type, entries: dict[str, int], like: Any, path: str | None, fit: Fit) -> Descent:
        """The pattern is the file's, with its length and its dtype."""
        require_keys((joined(path, name) for name in matrices.needed_names(cls) if name not in entries), ())
        made = self.built[index] = cls((1, 1))
        likes = {} if like is None else _without(objects.contents_of(like), {"_shape", *trees.pattern_names(cls)})
        self.assembler.fill(made, (yield from self._parts(entries, likes, path, Fit.LOOSE)), path)
        if like is not None and fit is not Fit.LOOSE and like.data.size and made.shape != like.shape:
            raise BadFile(f"{place(path)} has the shape {made.shape} in the file, but {like.shape} in `like`")
        return made

    def bare_matrix(self, index: int, path: str | None) -> Descent:
        """Without the attributes that a program has added, which may need a `like`."""
        cls, entries = matrices.class_of(self.nodes[index], path), entries_of(self.nodes[index])
        own = {name: item for name, item in entries.items() if name in (*matrices.needed_names(cls), "maxprint")}
        if index not in self.built:
            yield from self._matrix(index, cls, own, None, path, Fit.LOOSE)
        return self.built[index]

    def _optimizer(self, entries: dict[str, int], likes: dict[str, Any], path: str | None) -> Descent:
        items, parts = _without(entries, {"schedule", "former_names", "spellings"}), {}
        former = () if "former_names" in entries else likes.get("former_names", ())
        if (former or self.has_other_parameters) and "state" in items and self.nodes[items["state"]]["kind"] == "dict":
            parts["state"] = yield from self._older_state(items.pop("state"), likes["state"], former, path)
        parts |= yield from self._parts(items, likes, path, Fit.EXACT)
        was_scheduled = not parts["rate"] if self.is_foreign else self.nodes[entries["schedule"]]["kind"] != "none"
        if was_scheduled or likes["schedule"] is not None:  # with a schedule, `rate` is a zero that means nothing
            parts["rate"] = likes["rate"].copy()
        return {name: parts.get(name, own) for name, own in likes.items()}

    def _older_state(self, index: int, likes: dict[str, Any], former: states.FormerNames, path: str | None) -> Descent:
        """Of an optimiser that had other parameters. One that it lacked keeps its state in `like`."""
        entries, path = dict(states.upgraded(entries_of(self.nodes[index]), former)), joined(path, "state")
        if not self.has_other_parameters:
            renamed = {now for now, _ in former}
            _require_same_keys(_without(entries, renamed), _without(likes, renamed), path)
        found = yield from self._parts(
            {name: entries[name] for name in likes if name in entries}, likes, path, Fit.EXACT
        )
        return {name: copy.deepcopy(found.get(name, own)) for name, own in likes.items()}

    def _module(self, node: Node, like: Any, path: str | None) -> Any:
        entries, state = dict(states.upgraded(entries_of(node), states.former_names(like))), modules.state_of(like)
        names = defaultdict(list)  # of each array, since `like` says which are tied
        for name, part in state.items():
            if arrays.is_array(part):
                names[id(part)].append(name)
        stored, known = self._arrays_among(entries), {name for tied in names.values() for name in tied}
        absent = [tied for tied in names.values() if stored.keys().isdisjoint(tied)]
        overlooked = (
            migration.never_saved(like) if absent and node["kind"] == "module" and not node.get("whole") else set()
        )
        excused = overlooked | states.optional_names(like)
        require_keys(
            (joined(path, tied[0]) for tied in absent if not excused.issuperset(tied)),
            (joined(path, name) for name in stored if name not in known),
        )
        if kept := [place(joined(path, tied[0])) for tied in absent if tied[0] in overlooked]:
            self.doubts.append(f"an earlier Lantern left out {', '.join(kept)}, which keep the values in `like`")
        if problem := trees.hidden_arrays(like):
            self.doubts.append(f"some arrays keep the values in `like`: {problem}")
        held = sparse_states.matrices_in(like)
        _require_same_forms(node, [each for each in held if not stored.keys().isdisjoint(each.paths)], path)
        resizable = {name for each in held if not each.is_tied for name in each.paths}
        indices = {name for each in held if not each.is_tied for name in each.index_names}
        replacements, taken = {}, set()
        for name, item in entries.items():
            if name in state and self.nodes[item]["kind"] != objects.kind_of(state[name]):
                raise self._mismatch(item, state[name], joined(path, name))
            if name in state and name not in stored:
                replacements[id(state[name])] = self._leaf(item, state[name], joined(path, name))
        for identity, tied in names.items():
            if not (items := [stored[name] for name in tied if name in stored]):
                continue
            own = None if tied[0] in indices else state[tied[0]]
            array = self.tensors.array(items[0], own, fixes_shape=tied[0] not in resizable)
            self.tensors.require_equal(items)
            replacements[identity] = array.copy() if id(array) in taken else array
            taken.add(id(array))
        self.assembler.set_apart([each.matrix for each in held], replacements)
        loaded = {name: replacements.get(id(state[name]), state[name]) for name in state if name in known}
        computed = states.computed_names(like, state)
        for name in computed:
            replacements.pop(id(state[name]), None)
        # Modules go on sharing what they share in `like`, unless it stands there for several with different values.
        if all(self.copies.get(identity, new) is new for identity, new in replacements.items()):
            self.copies |= replacements
            replacements = self.copies
        made = modules.copy_of(like, replacements)
        for each in held:
            matrices.require_sound(replacements[id(each.matrix)], joined(path, each.name))
            patterns.forget_order(replacements[id(each.matrix)])
        if computed:  # only the module knows what to do with those
            made.load_state_dict(loaded)
        self.links.add_module(like, replacements)
        return made


def _without(parts: dict[Any, Any], names: set[str]) -> dict[Any, Any]:
    return {name: part for name, part in parts.items() if name not in names}


def _require_same_keys(entries: dict[Any, int], likes: dict[Any, Any], path: str | None) -> None:
    require_keys(
        (joined(path, key) for key in likes if key not in entries),
        (joined(path, key) for key in entries if key not in likes),
    )


def _require_same_forms(node: Node, held: list[sparse_states.Held], path: str | None) -> None:
    forms = node["matrices"] if isinstance(node.get("matrices"), dict) else {}
    for each in held:
        if (stored := forms.get(each.name, own := matrices.form_of(each.matrix))) != own:
            raise BadFile(f"{place(joined(path, each.name))} is {stored} in the file, but {own} in `like`")


def _require_attributes(cls: type, entries: dict[str, int], likes: dict[str, Any], path: str | None, fit: Fit) -> None:
    fields = [each.name for each in dataclasses.fields(cls) if each.init] if dataclasses.is_dataclass(cls) else []
    if fit is Fit.LOOSE:
        require_keys((joined(path, name) for name in fields if name not in entries), ())
        return

    def uncached(attributes: dict[str, Any]) -> dict[str, Any]:
        return {name: x for name, x in attributes.items() if not isinstance(getattr(cls, name, None), cached_property)}

    _require_same_keys(uncached(entries), uncached(likes), path)


def _only(found: list[Any], what: str, path: str | None) -> Any:
    if len(found) != 1:
        problem = "several with that name elsewhere; put the right one there" if found else "none; put one in it"
        raise BadFile(f"{place(path)} is {what} in the file, and `like` has {problem}")
    return found[0]


def _resumed(like: objects.Resumable, position: dict[str, int], path: str | None) -> objects.Resumable:
    try:
        return like._resumed(position)
    except ValueError as error:
        raise BadFile(f"{place(path)} cannot go on where it was: {error}") from None
