"""What NumPy's functions do with a sparse matrix: some call its methods, and the rest take it for one object."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from lantern.compiler.library.scipy.sparse.arithmetic import KEEP_ZERO
from lantern.compiler.library.scipy.sparse.objects import ALL
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.objects import get_attribute
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import python_type

_BY_METHOD = {function: function.__name__ for function in KEEP_ZERO} | {
    **{np.sum: "sum", np.mean: "mean", np.transpose: "transpose", np.argmax: "argmax", np.argmin: "argmin"},
    **{np.max: "max", np.amax: "max", np.min: "min", np.amin: "min", np.nonzero: "nonzero"},
}
_BY_ATTRIBUTE = {np.shape: "shape", np.ndim: "ndim", np.size: "size"}
_BY_OPERATOR = {np.abs: abs, np.negative: operator.neg}


@declare(method=(ALL, "__array_function__"))
def _numpy_function(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if function is np.isscalar:
        return False
    if arguments and python_type(arguments[0]) in ALL:
        x, *others = arguments
        if function in _BY_METHOD and not (function in KEEP_ZERO and (others or keywords)):
            return call(get_attribute(x, _BY_METHOD[function]), *others, **keywords)
        if not others and not keywords and function in _BY_ATTRIBUTE | _BY_OPERATOR:
            return (
                get_attribute(x, _BY_ATTRIBUTE[function])
                if function in _BY_ATTRIBUTE
                else call(_BY_OPERATOR[function], x)
            )
    refuse(
        f"`np.{function.__name__}` would take a sparse matrix for one object, and not for its elements",
        "use the matrix's own methods and operators, or make it dense with `.toarray()`",
    )
