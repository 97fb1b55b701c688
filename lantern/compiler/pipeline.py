"""The whole way from a call of a function to machine code, and the order of the passes."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from types import ModuleType

from lantern import _runtime
from lantern.compiler import library
from lantern.compiler.ad.expand import differentiate_innermost
from lantern.compiler.ad.hints import dissolve_hints
from lantern.compiler.boundary.devices import Device, OnOtherDevice, OnWorkers
from lantern.compiler.boundary.plans import Plan
from lantern.compiler.codegen import choice
from lantern.compiler.codegen.cuda.target import GPU
from lantern.compiler.ir.checker import check_program
from lantern.compiler.ir.nodes import Program, walk
from lantern.compiler.lower.directions import widen_directions
from lantern.compiler.lower.flatten_loops import flatten_loops
from lantern.compiler.lower.forward_stores import forward_stores
from lantern.compiler.lower.frames import place_in_frames
from lantern.compiler.lower.fuse_loops import fuse_loops
from lantern.compiler.lower.interleaving import choose_interleaved_loops, interleave_loops
from lantern.compiler.lower.iteration_order import keep_iteration_order
from lantern.compiler.lower.one_pass import multiply_in_one_pass
from lantern.compiler.lower.optimistic_products import multiply_optimistically
from lantern.compiler.lower.outlining import outline_loops
from lantern.compiler.lower.pack_weights import pack_weights
from lantern.compiler.lower.plain_products import use_plain_products
from lantern.compiler.lower.polls import place_polls
from lantern.compiler.lower.powers import expand_powers
from lantern.compiler.lower.refcounts import count_references
from lantern.compiler.lower.regroup_sums import regroup_sums
from lantern.compiler.lower.split_loops import split_loops
from lantern.compiler.lower.tape import place_on_tape
from lantern.compiler.lower.tensors import lower_tensors
from lantern.compiler.lower.thread_loops import thread_loops
from lantern.compiler.lower.zero_adjoints import skip_zero_adjoints
from lantern.compiler.ops.control import call, is_element_loop, is_innermost, loop
from lantern.compiler.ops.products import gemm, matvec
from lantern.compiler.ops.regions import gradient, parallel, tangent
from lantern.compiler.ops.sparse import sample
from lantern.compiler.ops.tuned import run_kernel
from lantern.compiler.optimise.algebra import rewrite_products
from lantern.compiler.optimise.batch_products import batch_products
from lantern.compiler.optimise.channels_last import keep_channels_last
from lantern.compiler.optimise.dead_code import remove_dead_code
from lantern.compiler.optimise.defer_products import defer_products
from lantern.compiler.optimise.equal_sizes import equate_sizes
from lantern.compiler.optimise.first_writes import skip_zero_fills
from lantern.compiler.optimise.fuse_epilogues import fuse_epilogues
from lantern.compiler.optimise.gather_stencils import gather_stencils
from lantern.compiler.optimise.hoist import hoist_invariants
from lantern.compiler.optimise.independence import refuse_dependent_iterations
from lantern.compiler.optimise.inductions import solve_inductions
from lantern.compiler.optimise.last_writes import drop_unread_writes
from lantern.compiler.optimise.long_sums import bank_long_sums, sum_repeats_first
from lantern.compiler.optimise.promote import promote_arrays
from lantern.compiler.optimise.questions import answer_questions
from lantern.compiler.optimise.sampling import move_sampling_inward
from lantern.compiler.optimise.shared_shadows import open_regions_that_share_shadows
from lantern.compiler.optimise.shared_sums import divide_shared_sums
from lantern.compiler.optimise.simplify import simplify
from lantern.compiler.optimise.smooth_squares import smooth_squares
from lantern.compiler.optimise.sparse_rows import track_touched_rows
from lantern.compiler.optimise.successive_powers import tabulate_successive_powers
from lantern.compiler.optimise.tiny_vectors import has_tiny_vectors, spell_out_tiny_vectors
from lantern.compiler.optimise.unpack_tiny import unpack_tiny_tensors
from lantern.compiler.optimise.whole_writes import forward_whole_writes
from lantern.compiler.stage.decisions import Decisions
from lantern.compiler.stage.programs import Request, StagedProgram, stage_program
from lantern.compiler.stage.target import Target

Pass = Callable[[Program], object]

TARGETS = {"cpu": Target(), "cuda": GPU}  # by device
_MAY_TAKE_LONG = (loop, parallel, call, gemm, matvec, run_kernel)

library.register()

check_every_pass = False  # the tests turn this on, to name the pass that broke the IR

# Dead joins go first, because they unite arrays that never really meet. What `promote_arrays` wraps in new arrays,
# `simplify` then sees through.
CLEAN_UP: Sequence[Pass] = (remove_dead_code, promote_arrays, simplify, remove_dead_code)

AFTER_DIFFERENTIATING: Sequence[Pass] = (*CLEAN_UP, open_regions_that_share_shadows)


def _has_inner_loops(program: Program) -> bool:
    return any(is_innermost(op) and not is_element_loop(op) for op in walk(program.body))


def _inner_loop_passes() -> ModuleType:
    """A program of whole-array operations does not even import them."""
    return importlib.import_module("lantern.compiler.lower.inner_loops")


def _speed_up_inner_loops(program: Program) -> None:
    if _has_inner_loops(program):
        _run(_inner_loop_passes().AFTER_LOWERING, program)


def _lower_exchanges(program: Program) -> None:
    if program.workers:
        importlib.import_module("lantern.compiler.distribute.lowering").lower_exchanges(program)


# These come after all differentiation: their output cannot be differentiated again.
LOWERING: Sequence[Pass] = (
    place_on_tape,
    track_touched_rows,
    fuse_epilogues,
    multiply_in_one_pass,
    choose_interleaved_loops,  # before the queues of products make iterations depend on one another
    batch_products,
    defer_products,
    sum_repeats_first,
    bank_long_sums,
    drop_unread_writes,
    skip_zero_fills,
    gather_stencils,
    unpack_tiny_tensors,
    simplify,
    tabulate_successive_powers,
    remove_dead_code,
    _lower_exchanges,
    lower_tensors,
    interleave_loops,
    expand_powers,
    pack_weights,
    remove_dead_code,
    fuse_loops,  # while loops still have the shapes of their arrays, which is what makes them match
    flatten_loops,
    simplify,  # unrolls the loops over tiny arrays
    forward_stores,
    remove_dead_code,
    widen_directions,
    skip_zero_adjoints,
    thread_loops,
    _speed_up_inner_loops,
    regroup_sums,
    split_loops,
    place_polls,
    multiply_optimistically,
    use_plain_products,
    remove_dead_code,
    keep_iteration_order,
)

# These hide which line a loop came from.
FINISHING: Sequence[Pass] = (outline_loops, place_in_frames, count_references)


def _gpu_lowering() -> Sequence[Pass]:
    """Its passes are imported here, so that a program for the CPU does not wait for them."""
    from lantern.compiler.codegen.cuda.fusion import fuse_kernels
    from lantern.compiler.codegen.cuda.launches import offload
    from lantern.compiler.codegen.cuda.long_sums import widen_long_sums
    from lantern.compiler.codegen.cuda.loops import spell_out_loops
    from lantern.compiler.codegen.cuda.placement import place_host_variables_in_frames
    from lantern.compiler.codegen.cuda.products import prepare_library_calls
    from lantern.compiler.codegen.cuda.reductions import reduce_in_sections
    from lantern.compiler.codegen.cuda.routines import use_routines
    from lantern.compiler.codegen.cuda.saved_numbers import save_numbers_in_arrays

    return (
        use_routines,
        track_touched_rows,
        defer_products,
        sum_repeats_first,
        widen_long_sums,
        skip_zero_fills,
        gather_stencils,
        simplify,
        remove_dead_code,
        _lower_exchanges,
        reduce_in_sections,
        lower_tensors,
        prepare_library_calls,
        remove_dead_code,
        spell_out_loops,
        fuse_kernels,
        flatten_loops,
        simplify,
        forward_stores,
        remove_dead_code,
        save_numbers_in_arrays,
        remove_dead_code,
        offload,
        place_host_variables_in_frames,
        count_references,
    )


def compile_staged(
    staged: StagedProgram, backend: str, begin: Callable[[str], object] = str, timers: Pass | None = None
) -> tuple[Plan, choice.Binary, _runtime.Gpu | None]:
    """`backend` and `timers` are for a program on the CPU. `begin` is told of each phase."""
    program, plan, gpu = staged.program, staged.plan, gpu_of(staged)
    printer, load = choice.backend("cuda" if gpu else backend)
    begin("differentiating and optimising")
    optimise(program)
    begin("lowering to loops")
    lower_to_loops(program, timers)
    source, messages = printer(program)
    plan.handlers = [message.handler() for message in messages]
    plan.is_brief = not gpu and not any(op.primitive in _MAY_TAKE_LONG for op in walk(program.body))
    begin("making machine code")
    return plan, load(source), gpu


def stage(request: Request, decisions: Decisions) -> StagedProgram:
    """Rewrites each function that the call reaches, runs it on staged values, and inlines by cost."""
    device = Device(request.device, takes_examples=True) if request.device else Device()
    is_distributed = False
    while True:
        target = TARGETS[device.name]
        try:
            return stage_program(request, decisions, device, target.on_workers() if is_distributed else target)
        except OnOtherDevice as found:
            device = Device(found.device)
        except OnWorkers as found:
            # Workers must make the same exchanges, whatever each of their processes has compiled before.
            is_distributed, decisions = True, Decisions() if found.count > 1 else decisions


def optimise(program: Program) -> None:
    """Leaves tensors, but nothing to differentiate."""
    if differentiate(program):
        _run(AFTER_DIFFERENTIATING, program)
    _run((dissolve_hints, simplify, rewrite_products, remove_dead_code), program)
    if program.checks_nans:
        _run([importlib.import_module("lantern.compiler.lower.nan_checks").check_for_nans], program)


def differentiate(program: Program) -> bool:
    """Returns whether there was anything to differentiate. The outermost derivative is left as the rules made it."""
    _run((remove_dead_code, answer_questions, *CLEAN_UP[1:]), program)
    if not program.workers:
        _run((divide_shared_sums, refuse_dependent_iterations, keep_channels_last), program)
    if any([equate_sizes(program), solve_inductions(program)]):
        _run((simplify, remove_dead_code), program)
    if any(op.primitive is sample for op in walk(program.body)):
        _run((forward_whole_writes, simplify, move_sampling_inward, simplify, remove_dead_code), program)
    if program.workers:
        # After `equate_sizes`, which would give each worker its own branch, and after products have found their order.
        distribute = importlib.import_module("lantern.compiler.distribute.rewriter").distribute
        _run((rewrite_products, simplify, distribute, *CLEAN_UP, keep_channels_last), program)
    if _has_inner_loops(program) and program.device == "cpu":
        _run(_inner_loop_passes().BEFORE_DIFFERENTIATING, program)
    _run((smooth_squares, remove_dead_code, hoist_invariants, rewrite_products, remove_dead_code), program)
    if program.device == "cpu" and has_tiny_vectors(program):
        _run((unpack_tiny_tensors, spell_out_tiny_vectors, simplify, remove_dead_code), program)
    had_any = False
    while differentiate_innermost(program):
        had_any = True
        if check_every_pass:
            check_program(program, "differentiation")
        if not any(op.primitive in (gradient, tangent) for op in walk(program.body)):
            break
        _run(AFTER_DIFFERENTIATING, program)
    return had_any


def lower_without_finishing(program: Program) -> None:
    """All that decides how a program runs on the CPU."""
    _run(LOWERING, program)


def lower_to_loops(program: Program, timers: Pass | None = None) -> None:
    for_cpu = (*LOWERING, *filter(None, [timers]), *FINISHING)
    _run(for_cpu if program.device == "cpu" else _gpu_lowering(), program)
    check_program(program, "lowering")


def gpu_of(staged: StagedProgram) -> _runtime.Gpu | None:
    if staged.program.device != "cuda":
        return None
    from lantern.compiler.codegen.cuda import nvidia

    if others := staged.device.ordinals - {nvidia.ordinal()}:
        raise ValueError(
            f"an array of this call is on GPU {min(others)}, and this process uses GPU {nvidia.ordinal()}, which was"
            " current at its first call; move the array, or give each GPU a process of its own"
        )
    return nvidia.gpu()


def _run(passes: Sequence[Pass], program: Program) -> None:
    for run_pass in passes:
        run_pass(program)
        if check_every_pass:
            check_program(program, run_pass.__name__)
