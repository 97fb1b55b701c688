"""`typing.cast`."""

import typing

from lantern.compiler.stage.rules import declare

declare(typing.cast, split="none")(lambda typ, val: val)
