"""The transformations beyond `grad`. `api.staged_calls` says what each means inside compiled code."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec, TypeVar

from lantern import arrays, settings
from lantern.api.compiled import Compiled
from lantern.api.decorators import positions
from lantern.api.trees import tree_map

P = ParamSpec("P")
T = TypeVar("T")
Function = Callable[..., Any]

_by_function: weakref.WeakKeyDictionary[Any, dict[str, Compiled]] = weakref.WeakKeyDictionary()


def compiled_for(f: Function, purpose: str, make: Callable[[], Compiled]) -> Compiled:
    """Keeps versions from call to call, for transformations that take the function anew each time."""
    if not callable(f):
        raise TypeError(f"expected a function, not {type(f).__name__}")
    owner = f if isinstance(f, Compiled) else getattr(f, "__code__", type(f))
    kept = _by_function.setdefault(owner, {})
    return kept.get(purpose) or kept.setdefault(purpose, make())


def _transformed(rule: Function, f: Function, *options: Any) -> Compiled:
    if not callable(f):
        raise TypeError(f"expected a function, not {type(f).__name__}")
    return Compiled(functools.partial(rule, f, *options), named_after=f)


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Forward mode: `(f(*primals), its derivative along the tangents)`, in constant extra memory."""
    return compiled_for(f, "jvp", lambda: Compiled(jvp))(f, tuple(_listed(primals)), tuple(_listed(tangents)))


def _listed(values: Any) -> Sequence[Any]:
    if not isinstance(values, tuple | list):
        raise TypeError(f"jvp needs tuples with an item for each argument, not {type(values).__name__}")
    return values


def vjp(f: Function, /, *primals: Any) -> tuple[Any, Function]:
    """`(f(*primals), pullback)`. `pullback(cotangent)` gives a tuple with a gradient for each primal.

    The pullback runs `f` again, from a snapshot of all that it read, and that run leaves no trace.
    """
    from lantern.api.snapshots import Recollection, Snapshot
    from lantern.compiler.library.transforms.pullbacks import pull_without_effects

    run = compiled_for(f, "call", lambda: Compiled(apply))
    pull = compiled_for(f, "pull", lambda: Compiled(pull_without_effects, differentiated=(1,)))
    fetches, loaded = run._inputs(f, primals)
    snapshot = Snapshot(fetches, loaded, primals)

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        # An array that `f` read would be taken for what it held then.
        own = tree_map(lambda x: arrays.adopted(x).copy() if hasattr(type(x), "__dlpack__") else x, cotangent)
        return pull._call_recalling(Recollection(snapshot), f, primals, own)

    return run(f, primals), pullback


def apply(f: Function, arguments: tuple[Any, ...]) -> Any:
    return f(*arguments)


def jacobian(f: Function, argnums: int | Sequence[int] = 0) -> Compiled:
    """A function that gives the Jacobian, shaped `output.shape + input.shape`, in whichever mode is cheaper."""
    from lantern.compiler.library.transforms import jacobians

    return _transformed(jacobians.jacobian, f, positions(argnums))


def hessian(f: Function, argnums: int | Sequence[int] = 0) -> Compiled:
    """A function that gives the Jacobian of the Jacobian."""
    from lantern.compiler.library.transforms import jacobians

    return _transformed(jacobians.hessian, f, positions(argnums))


def hvp(f: Function) -> Compiled:
    """A function `(x, v, *args)` that gives the Hessian of `f(x, *args)` times `v`, as SciPy's `hessp` does."""
    from lantern.compiler.library.transforms import gradients

    return _transformed(gradients.hvp, f)


def vmap(f: Function, in_axes: Any = 0, out_axes: Any = 0) -> Compiled:
    """A function that runs `f` on each item of a batch, on threads, and stacks the results. A list is a batch too."""
    from lantern.compiler.library.transforms import batches

    return _transformed(batches.vmapped, f, in_axes, out_axes)


def checkpoint(f: Callable[P, T]) -> Callable[P, T]:
    """`f`, but reverse mode runs it again on the way back instead of saving what it computed."""
    from lantern.compiler.library.transforms import checkpoints

    return _transformed(checkpoints.call_in_checkpoint, f)


def checkpointed(iterable: Iterable[T]) -> Iterable[T]:
    """`for i in checkpointed(range(n))` is differentiated in O(sqrt n) memory, for one more run of the loop."""
    return iterable


def prange(*bounds: int) -> range:
    """A `range` whose iterations run on threads in compiled code. They must not depend on one another."""
    return range(*bounds)


def set_gpu_precision(precision: str) -> None:
    """How a GPU multiplies float32 matrices and convolves: in `"float32"`, `"tf32"` or `"bfloat16"`."""
    settings.choose_gpu_precision(precision)


def set_num_threads(n: int) -> None:
    """Set how many threads parallel loops and large matrix products use. No sum of a parallel loop depends on it."""
    from lantern.api.dispatch import configure_threads

    settings.choose_num_threads(n)
    configure_threads()


def stop_gradient(x: T) -> T:
    """A copy of `x` that every derivative takes for a constant."""
    return tree_map(lambda leaf: leaf.copy() if hasattr(leaf, "flags") and leaf.dtype.kind in "fc" else leaf, x)
