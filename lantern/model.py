"""What the compiler knows of `lantern.nn.Module`."""

import weakref

# Attributes that a model may have: the names of those that are not parameters, and whether its own are frozen.
BUFFERS, FROZEN = "_buffers", "_frozen"


class Model:
    """Its only leaves are arrays, and one that it holds in two places is one leaf. All else in it is a setting."""


# By identity. A layer does not know what holds it, so this is where to look.
live_models: weakref.WeakValueDictionary[int, Model] = weakref.WeakValueDictionary()


class Sealed:
    """State inside a model that is saved and moved as a whole, and is never mapped or differentiated."""


class Code:
    """Part of a model's program, like a function. Nothing looks into it for arrays."""

    __slots__ = ()

    def contents(self) -> tuple[object, ...]:
        """All that it means, in immutable values."""
        raise NotImplementedError

    def outline(self) -> str:
        """Text that is the same in every process, and tells most programs apart. It narrows the search of the cache."""
        return type(self).__qualname__
