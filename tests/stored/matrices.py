"""`matrices.safetensors` holds `everything(0)`, from a release to which a sparse matrix was a plain record.

Never write that file again.
"""

import numpy as np
from scipy import sparse

from lantern import nn, optim

CLASSES = [
    getattr(sparse, f"{format}_{kind}") for format in ("csr", "csc", "coo", "dia") for kind in ("array", "matrix")
]


def matrix(shift, cls=sparse.csr_array):
    """Each shift gives other values and another pattern, with as many entries."""
    return cls(np.roll(np.array([[1.0, 0, 2, 0], [0, 0, 0, 0], [0, 3, 0, 4]]), shift, axis=1) * (1 + shift))


class Graph(nn.Module):
    def __init__(self, weight, links):
        super().__init__()
        self.weight = weight
        self.register_buffer("links", links)

    def forward(self, x):
        return self.weight @ x + self.links @ (x * x)


def everything(shift):
    matrices = {cls.__name__: matrix(shift, cls) for cls in CLASSES} | {"blocks": matrix(shift, sparse.bsr_array)}
    assert matrices["csr_array"].has_canonical_format  # which SciPy then notes in the matrix
    model = Graph(matrix(shift), matrix(shift, sparse.coo_array))
    return {"matrices": matrices, "model": model, "optimizer": optim.Adam(model, lr=0.1 + shift)}
