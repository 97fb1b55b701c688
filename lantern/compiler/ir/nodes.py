"""Values, primitives, operations and blocks, and walks over them."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Generic, TypeVar, get_args
from weakref import WeakValueDictionary

import numpy as np

from lantern.compiler.ir.types import BOOL, INT, Array, Sizes, Tensor, Type, is_scalar
from lantern.errors import NOWHERE, Location

A = TypeVar("A")


class Value:
    """An SSA value: the result of `op`, or a block's parameter if `op` is None."""

    __slots__ = ("__weakref__", "name", "op", "type")

    def __init__(self, type: Type, name: str = "", op: Op | None = None) -> None:
        self.type = type
        self.name = name
        self.op = op

    @property
    def elements(self) -> Tensor | Array:
        assert isinstance(self.type, (Tensor, Array)), f"{self.type} has no elements"
        return self.type

    @property
    def layout(self) -> Array:
        assert isinstance(self.type, Array), f"{self.type} has no layout"
        return self.type

    # These three are asked for so often that they do without the check in `elements`.
    @property
    def dtype(self) -> np.dtype:
        return self.type.dtype  # type: ignore[union-attr]

    @property
    def shape(self) -> Sizes:
        return self.type.shape  # type: ignore[union-attr]

    @property
    def rank(self) -> int:
        return len(self.type.shape)  # type: ignore[union-attr]

    def made_by(self, *primitives: Primitive) -> Op | None:
        return self.op if self.op is not None and self.op.primitive in primitives else None

    def __repr__(self) -> str:
        return f"<{self.name or 'value'}: {self.type}>"


class Constant(Value):
    """A literal, in scope everywhere. Equal literals are one object."""

    __slots__ = ("literal",)

    def __init__(self, type: Type, literal: Any) -> None:
        super().__init__(type)
        self.literal = literal


_constants: WeakValueDictionary[tuple[np.dtype, bytes], Constant] = WeakValueDictionary()


def constant(number: Any, dtype: np.dtype = INT) -> Value:
    return _whole_number(number, dtype) if type(number) in (int, bool) else _constant(number, dtype)


@functools.lru_cache(maxsize=4096)
def _whole_number(number: int, dtype: np.dtype) -> Value:
    """Most constants are a few small sizes and indices."""
    return _constant(number, dtype)


def _constant(number: Any, dtype: np.dtype) -> Value:
    with np.errstate(all="ignore"):
        scalar = dtype.type(number)
    key = dtype, scalar.tobytes()
    return _constants.get(key) or _constants.setdefault(key, Constant(Tensor(dtype), scalar.item()))


def undefined(type: Type) -> Value:
    """A placeholder for a path on which the value is not used. It reads as zeros and owns nothing."""
    return constant(0, type.dtype) if isinstance(type, Tensor) and is_scalar(type) else Constant(type, None)


def literal(value: Value) -> Any:
    """The number that a value is known to be, or None."""
    return value.literal if isinstance(value, Constant) else None


TRUE: Value = constant(True, BOOL)
FALSE: Value = constant(False, BOOL)
ZERO: Value = constant(0)
ONE: Value = constant(1)


@dataclass(eq=False)
class Block:
    params: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)


class Effect(Enum):
    NONE = auto()  # may be shared, repeated or dropped
    FRESH = auto()  # makes a reference with an identity of its own; may be dropped
    READS = auto()  # reads the memory of its first operand; may be dropped
    WRITES = auto()  # writes the memory of its first operand
    ORDERED = auto()  # visible outside the program: never dropped or reordered
    REGIONS = auto()  # whatever its regions do


class Primitive(Generic[A]):
    """A kind of operation. `A` is the named tuple of its attributes, or None if it has none."""

    name: str
    effect = Effect.NONE
    borrows = False  # whether its result is a view that lives on its first operand's memory
    attrs_type: type[Any] = type(None)  # `A` at run time

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in vars(cls).get("__orig_bases__", ()):
            if isinstance(declared := get_args(base)[0], type):
                cls.attrs_type = declared

    def attrs(self, op: Op) -> A:
        """The attributes of an operation of this kind. Change one with `op.attrs = kind.attrs(op)._replace(...)`."""
        assert isinstance(op.attrs, self.attrs_type), f"{op} does not have the attributes of {self}"
        return op.attrs

    def size(self, op: Op, axis: int) -> Value | None:
        """The result's size along an axis, if the operands tell."""
        return None

    def check(self, op: Op) -> None:
        """Assert that the operation is well typed."""
        raise NotImplementedError(self.name)

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False, repr=False)
class Op:
    primitive: Primitive
    operands: list[Value]
    attrs: Hashable = None  # read through `primitive.attrs(op)`, which knows their type
    blocks: list[Block] = field(default_factory=list)
    location: Location = NOWHERE
    results: list[Value] = field(default_factory=list)

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    def add_result(self, type: Type, name: str = "") -> Value:
        self.results.append(Value(type, name, self))
        return self.results[-1]

    def __repr__(self) -> str:
        return f"<{self.primitive.name} from line {self.location.line}>"


@dataclass(eq=False)
class Program:
    name: str
    body: Block
    inputs_overlap: bool = False  # whether input arrays may share memory with one that is written
    device: str = "cpu"  # where all its arrays are
    precision: str = "float32"  # of the products of float32 numbers on a GPU
    may_retry: bool = False  # whether its caller can make the call again with another version, if told of a NaN
    checks_nans: bool = False  # whether it is for `debug_nans`
    workers: Any = None  # an `ops.exchanges.Workers`, if the rows of some inputs are divided
    # The axes of inputs that the guards hold to the size of another input's.
    twin_sizes: dict[tuple[Value, int], tuple[Value, int]] = field(default_factory=dict)
    remarks: dict[tuple[Location, str], None] = field(
        default_factory=dict
    )  # what the passes have chosen, for `explain`

    def remark(self, location: Location, text: str) -> None:
        self.remarks[location, text] = None


def walk(block: Block) -> Iterator[Op]:
    """Every operation, each before those in its regions."""
    pending = [iter(block.ops)]
    while pending:
        for op in pending[-1]:
            yield op
            if op.blocks:
                pending += [iter(inner.ops) for inner in reversed(op.blocks)]
                break
        else:
            pending.pop()


def blocks_of(block: Block) -> Iterator[Block]:
    """The block itself and all inside it, outer ones first."""
    yield block
    for op in walk(block):
        yield from op.blocks


def defined_in(block: Block) -> list[Value]:
    """The values whose scope is exactly this block."""
    return block.params + [result for op in block.ops for result in op.results]


def uses_in(block: Block) -> Iterator[Value]:
    for inner in blocks_of(block):
        for op in inner.ops:
            yield from op.operands
        yield from inner.outputs


def free_values(block: Block) -> list[Value]:
    """What a block uses from outside, in a stable order."""
    inside = {value for inner in blocks_of(block) for value in defined_in(inner)}
    return list(dict.fromkeys(v for v in uses_in(block) if v not in inside and not isinstance(v, Constant)))


def inputs_of(op: Op) -> list[Value]:
    """An operation's operands and what its regions capture."""
    captured = [value for block in op.blocks for value in free_values(block) if value.op is not op]
    return op.operands + captured


def replaced(values: Iterable[Value], mapping: Mapping[Value, Value]) -> list[Value]:
    return [mapping.get(value, value) for value in values]


def substitute(block: Block, mapping: Mapping[Value, Value]) -> None:
    for inner in blocks_of(block):
        inner.outputs = replaced(inner.outputs, mapping)
        for op in inner.ops:
            op.operands = replaced(op.operands, mapping)


def splice(block: Block, op: Op, ops: Sequence[Op]) -> None:
    """Put operations in the place of one, which may be among them."""
    position = block.ops.index(op)
    block.ops[position : position + 1] = ops


def insert_before(block: Block, op: Op | None, ops: Sequence[Op]) -> None:
    """None stands for the end of the block."""
    position = len(block.ops) if op is None else block.ops.index(op)
    block.ops[position:position] = ops


def copy_block(block: Block, copies: dict[Value, Value] | None = None) -> Block:
    """The same operations on new values. What the block uses from outside stays as it is."""
    copies = {} if copies is None else copies
    copy = Block(fresh_like(block.params))
    copies.update(zip(block.params, copy.params, strict=True))
    for op in block.ops:
        copy.ops.append(twin := Op(op.primitive, replaced(op.operands, copies), op.attrs, [], op.location))
        copies.update({result: twin.add_result(result.type, result.name) for result in op.results})
        twin.blocks = [copy_block(inner, copies) for inner in op.blocks]
    copy.outputs = replaced(block.outputs, copies)
    return copy


def fresh_like(values: Sequence[Value]) -> list[Value]:
    return [Value(value.type, value.name) for value in values]


def types_of(values: Iterable[Value]) -> tuple[Type, ...]:
    return tuple(value.type for value in values)
