"""Prints a program for a GPU as one translation unit: its kernels, then the host's C++ that launches them.

NVRTC sees only the first half and a C++ compiler only the second, while nvcc compiles both.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from lantern.compiler.codegen.cpp.expressions import Code, Expressions
from lantern.compiler.codegen.cpp.printer import Printer, negated, types_for
from lantern.compiler.codegen.cpp.spelling import Names, Types, comment, number_type
from lantern.compiler.codegen.cuda.headers import Headers
from lantern.compiler.codegen.cuda.kernels import SUFFIX, Kernel, print_kernel
from lantern.compiler.codegen.translation import Translation
from lantern.compiler.ir.nodes import Op, Program, uses_in, walk
from lantern.compiler.ops.device import box, confirm, launch, measure, multiply_sections, unbox
from lantern.compiler.ops.memory import alloc, read, uses_host_variable
from lantern.compiler.ops.products import gemm
from lantern.compiler.ops.tuned import run_kernel

MANY_KERNELS = 48  # then the host's code between them is optimised lightly


def print_cuda(program: Program) -> Translation:
    host, headers = _HostPrinter(program), Headers()
    lightly = sum(op.primitive in (launch, run_kernel, gemm) for op in walk(program.body)) >= MANY_KERNELS
    host.main(program.body, lightly)
    lines = [comment(f"{program.name}, compiled by Lantern"), headers.include("kernel.h"), "#ifdef __CUDACC__", ""]
    table = []
    for number, kernel in host.kernels.values():
        name, may_fail = f"kernel{number}", str(bool(kernel.checks)).lower()
        lines += [f"LANTERN_DEVICE_KERNEL({name}, {kernel.threads}) {{", *kernel.lines, "}", ""]
        table.append(f'    {{"{name}", LANTERN_HANDLE_OF({name}), {kernel.threads}, {may_fail}}},')
    lines += ["#endif", "#ifndef __CUDACC_RTC__", *["#define LANTERN_MOSTLY_KERNELS"] * lightly]
    lines += [headers.include("device.h"), "namespace {", *host.types.declarations()]
    lines += ["lt::device::Kernel kernels[] = {", *table, "    {},", "};", "}  // namespace", ""]
    lines += ['extern "C" lt::device::Kernel* lantern_kernels() { return kernels; }', "", *host.lines, "#endif", ""]
    return Translation("\n".join(lines), list(host.sites))


class _HostTypes(Types):
    def undefined_array(self, kind: str, sizes: list[str]) -> str:
        return f"lt::device::undefined<{kind}>({', '.join(['cx', *sizes])})"


class _HostExpressions(Expressions):
    def of(self, op: Op) -> Code:
        primitive, operands = op.primitive, op.operands
        if primitive is read and not uses_host_variable(op):
            return Code(f"lt::device::fetch(cx, &{self.element(operands[0], operands[1:])})")
        if primitive is alloc:
            assert not alloc.attrs(op).zeroed
            return Code(f"lt::device::empty<{number_type(op.result.dtype)}>({self.arguments(operands, 'cx')})")
        if primitive is box:
            return Code(f"lt::device::box({self.arguments(operands)})")
        if primitive is unbox:
            return Code(f"lt::device::unbox({self.arguments(operands, 'cx')})")
        if primitive is measure:
            routine, dtype = measure.attrs(op)
            arguments = self.arguments(operands, "cx", _routine(routine))
            return Code(f"lt::device::measure<{number_type(dtype)}>({arguments})")
        return super().of(op)


class _HostPrinter(Printer):
    uses_simd = False

    def __init__(self, program: Program) -> None:
        types = types_for(program, _HostTypes, Names(SUFFIX))
        super().__init__(_HostExpressions, types, Counter(uses_in(program.body)))
        self.statements |= {launch: self.launch, confirm: self.confirm, multiply_sections: self.sections}
        self.precision = program.precision
        self.kernels: dict[Hashable, tuple[int, Kernel]] = {}

    def launch(self, op: Op) -> None:
        kernel = print_kernel(op, self.types, self.uses)
        number, _ = self.kernels.setdefault(kernel.essence(), (len(self.kernels), kernel))
        arguments = self.expressions.arguments([*op.operands, *kernel.arguments], "cx", f"kernels[{number}]")
        sites = "".join(f", {self.site_of(message)}L" for message in kernel.checks)
        self.statement(f"lt::device::launch({arguments}{sites});")

    def confirm(self, op: Op) -> None:
        self.statement("".join(f"if ({negated(self.code(x))}) " for x in op.operands) + "cx->confirm(cx);")

    def product(self, op: Op) -> None:
        arguments = self.expressions.arguments(op.operands, "cx", _routine("multiply"))
        settings = f"{int(gemm.attrs(op).add)}L, lt::device::Precision::{self.precision}"
        self.statement(f"lt::device::run_strided({arguments}, {settings});")

    def sections(self, op: Op) -> None:
        arguments = self.expressions.arguments(op.operands, "cx", _routine(op.primitive.name))
        self.statement(f"lt::device::run_strided({arguments});")

    def kernel(self, op: Op) -> None:
        arguments = self.expressions.arguments(op.operands, "cx", _routine(run_kernel.attrs(op).kernel))
        self.statement(f"lt::device::run({arguments});")


def _routine(name: str) -> str:
    return f"lt::device::Routine::{name}"
