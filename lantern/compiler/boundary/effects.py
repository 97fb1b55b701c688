"""What Python does when compiled code warns, or shows a progress bar."""

from __future__ import annotations

import contextlib
import threading
import warnings
from typing import Any

from lantern.compiler.boundary.actions import Mailbox, with_keywords


def warn(filters: tuple[tuple[Any, ...], ...], message: Any, category: Any) -> None:
    with warnings.catch_warnings() if filters else contextlib.nullcontext():
        for each in filters:
            warnings.filterwarnings(*each)
        warnings.warn(message, category, stacklevel=1)


def open_bar(mailbox: Mailbox, cls: type, names: tuple[str, ...], *values: Any) -> None:
    mailbox[threading.get_ident()] = with_keywords(cls, names, *values)


def tell_bar(mailbox: Mailbox, method: str, names: tuple[str, ...], *values: Any) -> None:
    with_keywords(getattr(mailbox[threading.get_ident()], method), names, *values)
