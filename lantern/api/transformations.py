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
    """Forward mode: return `(value, tangent)`, which are `f(*primals)` and its derivative along `tangents`.

    `primals` and `tangents` are tuples with an item for each argument of `f`. Nothing is saved for a backward pass, so
    the memory does not grow with the length of a loop.
    """
    return compiled_for(f, "jvp", lambda: Compiled(jvp))(f, tuple(_listed(primals)), tuple(_listed(tangents)))


def _listed(values: Any) -> Sequence[Any]:
    if not isinstance(values, tuple | list):
        raise TypeError(f"jvp needs tuples with an item for each argument, not {type(values).__name__}")
    return values


def vjp(f: Function, /, *primals: Any) -> tuple[Any, Function]:
    """Reverse mode: return `(value, pullback)`, where the value is `f(*primals)`.

    `pullback(cotangent)` takes a structure like the value, and gives a tuple with a gradient for each primal. Unlike
    JAX's, each call of it runs `f` again, from a copy of all that `f` read, and without repeating its effects.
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
    """A compiled function that gives the Jacobian of `f` with respect to the argument at `argnums`.

    The Jacobian has the shape `output.shape + input.shape`. It is computed in forward mode, unless there are fewer
    outputs than inputs.
    """
    from lantern.compiler.library.transforms import jacobians

    return _transformed(jacobians.jacobian, f, positions(argnums))


def hessian(f: Function, argnums: int | Sequence[int] = 0) -> Compiled:
    """A compiled function that gives the second derivatives of `f`, by applying `jacobian` twice.

    For a scalar `f`, they have the shape `input.shape + input.shape`. `hvp` multiplies by them without forming them.
    """
    from lantern.compiler.library.transforms import jacobians

    return _transformed(jacobians.hessian, f, positions(argnums))


def hvp(f: Function) -> Compiled:
    """A compiled function `(x, v, *args)` that gives the Hessian of `f(x, *args)` times `v`.

    It never forms the Hessian, and can be passed as `hessp` to `scipy.optimize.minimize`.
    """
    from lantern.compiler.library.transforms import gradients

    return _transformed(gradients.hvp, f)


def vmap(f: Function, in_axes: Any = 0, out_axes: Any = 0) -> Compiled:
    """A compiled function that runs `f` on each item of a batch, and stacks the results along `out_axes`.

    `in_axes` is the axis of the batch, or a tuple with one for each argument, where `None` shares an argument among the
    items. Arguments go by position. Unlike in JAX, each item may take its own path through loops and branches, and a
    list is a batch of its items, which may differ in shape. To map over several arrays together, use a tuple or a dict.
    """
    from lantern.compiler.library.transforms import batches

    return _transformed(batches.vmapped, f, in_axes, out_axes)


def checkpoint(f: Callable[P, T]) -> Callable[P, T]:
    """A function like `f`, of which reverse mode saves only the inputs, and which it runs again in the backward pass.

    This trades time for memory, as `jax.checkpoint` does. To write a model to a file, use `save`.
    """
    from lantern.compiler.library.transforms import checkpoints

    return _transformed(checkpoints.call_in_checkpoint, f)


def checkpointed(iterable: Iterable[T]) -> Iterable[T]:
    """Mark a loop, as in `for i in checkpointed(range(n))`, so that its gradient keeps O(√n) states and not `n`.

    The cost is one more run of the loop. Outside compiled code, it returns its argument.
    """
    return iterable


def prange(*bounds: int) -> range:
    """A `range` whose iterations run on threads in compiled code. Outside compiled code, it is a plain `range`.

    An iteration may read shared data, add to shared variables and arrays, and write an array at its own index. A loop
    whose iterations may depend on one another in any other way is refused.
    """
    return range(*bounds)


def set_gpu_precision(precision: str) -> None:
    """Choose how a GPU multiplies float32 matrices and convolves: in `"float32"`, `"tf32"` or `"bfloat16"`.

    The default is `"float32"`. The others round the factors to fewer digits, and the arrays stay float32.
    """
    settings.choose_gpu_precision(precision)


def set_num_threads(n: int) -> None:
    """Set how many threads parallel loops and large matrix products use, in place of `LANTERN_NUM_THREADS`.

    By default they use all the available cores. The sums of a parallel loop do not depend on the number.
    """
    from lantern.api.dispatch import configure_threads

    settings.choose_num_threads(n)
    configure_threads()


def stop_gradient(x: T) -> T:
    """A copy of an array, a number or a structure of them, which every derivative takes for a constant."""
    return tree_map(lambda leaf: leaf.copy() if hasattr(leaf, "flags") and leaf.dtype.kind in "fc" else leaf, x)
