"""How types, literals, names and comments are written in C++. Whatever comes from the user is made harmless here."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Sequence

import numpy as np

from lantern.compiler.codegen.rows import Rows
from lantern.compiler.codegen.translation import one_line
from lantern.compiler.ir.nodes import Constant
from lantern.compiler.ir.types import BOOL, INT, Array, Function, Table, Tensor, Type, known_size

_RESERVED = frozenset(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class compl
    concept const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype default delete
    do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast
    requires return short signed sizeof static static_assert static_cast struct switch template this thread_local throw
    true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
    linux unix lt cx inputs layout lantern_main""".split()
)
_NUMBERS = {"b1": "bool", "i8": "long", "f4": "float", "f8": "double"}


class Names:
    """Distinct identifiers that stay close to the user's names."""

    def __init__(self, suffix: str = "") -> None:
        self.suffix = suffix
        self.taken: set[str] = set(_RESERVED)
        self.counts: dict[str, int] = {}

    def fresh(self, wish: str) -> str:
        spelled = "".join(letter if letter.isascii() else f"u{ord(letter):x}" for letter in wish)
        stem = re.sub(r"[\W_]+", "_", spelled).strip("_")[:40]
        name = stem = stem if re.match(r"(?!LANTERN)[A-Za-z]", stem) else f"t{stem}"
        while name in self.taken or name == "t" != wish:
            self.counts[stem] = self.counts.get(stem, 0) + 1
            name = f"{stem}{'_' if wish else ''}{self.counts[stem]}"
        self.taken.add(name)
        return name + self.suffix


def comment(text: str) -> str:
    return f"// {one_line(text)}"


def number_type(dtype: np.dtype) -> str:
    return _NUMBERS.get(f"{dtype.kind}{dtype.itemsize}") or f"lt::{dtype.kind}{8 * dtype.itemsize}"


def number(value: float, dtype: np.dtype, typed: bool) -> str:
    """`typed` keeps the suffix of a `long`, which an operator can do without."""
    if dtype == BOOL:
        return "true" if value else "false"
    if dtype == INT:
        return "lt::least_long" if value == -(2**63) else f"{value}{'L' if typed else ''}"
    if dtype.kind != "f":
        return f"{number_type(dtype)}({value}{'UL' if dtype.kind == 'u' else ''})"
    if math.isfinite(value):
        return f"{dtype.type(value)!s}{'f' if dtype.itemsize == 4 else ''}"
    return f"{'-' if value < 0 else ''}lt::{'nan' if math.isnan(value) else 'infinity'}<{number_type(dtype)}>"


class Types:
    """Spells types, and collects the structs that they need."""

    def __init__(self, names: Names, rows: Rows, passed: set[Type]) -> None:
        self.names, self.rows, self.passed = names, rows, passed
        self.structs: dict[Hashable, str] = {}
        self.field_names: dict[tuple[int, int], str] = {}
        self.row_definitions: list[str] = []
        self.other_definitions: list[str] = []

    def spell(self, type: Type) -> str:
        match type:
            case Tensor():
                return number_type(type.dtype)
            case Array():
                return f"lt::Array<{number_type(type.dtype)}, {len(type.shape)}>"
            case Table():
                return f"lt::Table<{self.row(type)}>"
            case Function():
                return self.function(type)

    def function(self, type: Function) -> str:
        spelled = f"lt::Function<{self.results(type.results)}({', '.join(map(self.parameter, type.params))})>"
        if spelled not in self.structs:
            self.structs[spelled] = self.names.fresh("Continuation" if type in self.passed else "Function")
            self.other_definitions.append(f"using {self.structs[spelled]} = {spelled};")
        return self.structs[spelled]

    def parameter(self, type: Type) -> str:
        return f"const {self.spell(type)}&" if isinstance(type, Array) else self.spell(type)

    def results(self, types: Sequence[Type]) -> str:
        spelled = tuple(map(self.spell, types))
        if len(spelled) < 2:
            return spelled[0] if spelled else "void"
        if spelled not in self.structs:
            name = self.structs[spelled] = self.names.fresh("Values")
            members = " ".join(f"{type} r{position};" for position, type in enumerate(spelled))
            self.other_definitions.append(f"struct {name} {{ {members} }};")
        return self.structs[spelled]

    def row(self, table: Table) -> str:
        """A table and its shadows share one list of fields, and so one struct."""
        key = id(table.fields)
        if key not in self.structs:
            name = self.structs[key] = self.names.fresh(table.name.removeprefix("d_"))
            members, row, names = [], self.rows.of(table), Names(self.names.suffix)
            names.taken.add(name.removesuffix(names.suffix))
            for position in row.offsets:
                wish, type = table.fields[position]
                self.field_names[key, position] = names.fresh(wish)
                members.append(f"    alignas(8) {self.spell(type)} {self.field_names[key, position]};")
            layout = ", ".join(map(str, row.layout))
            members = ["    union {", *(f"    {line}" for line in members), "    };"] if table.by_columns else members
            self.row_definitions += [f"struct alignas(8) {name} {{", *members]
            self.row_definitions += [f"    static constexpr long layout[] = {{{layout}}};", "};"]
        return self.structs[key]

    def field(self, table: Table, position: int) -> str:
        self.row(table)
        return self.field_names[id(table.fields), position]

    def declarations(self) -> list[str]:
        ahead = [f"struct {name};" for key, name in self.structs.items() if isinstance(key, int)]
        return ahead + self.row_definitions + self.other_definitions

    def constant(self, value: Constant, typed: bool) -> str:
        if isinstance(value.type, Tensor):
            return number(value.literal, value.dtype, typed)
        if isinstance(value.type, Array):
            kind = f"{number_type(value.dtype)}, {known_size(value.shape) or 0}"
            return self.undefined_array(kind, [str(size or 0) for size in value.shape])
        return f"{self.spell(value.type)}{{}}"

    def undefined_array(self, kind: str, sizes: list[str]) -> str:
        return f"lt::undefined<{kind}>({', '.join(sizes)})"
