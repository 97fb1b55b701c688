"""The test for sparse arrays, with which code that takes both kinds chooses its path."""

from scipy import sparse

from lantern.compiler.stage.operators import is_instance
from lantern.compiler.stage.rules import declare

declare(sparse.issparse)(lambda x: is_instance(x, (sparse.sparray, sparse.spmatrix)))
