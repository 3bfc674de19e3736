"""Formatting of command lines that a user can paste into a shell."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable

_SAFE_WINDOWS_TEXT = re.compile(r"[\w\\/:.=+-]+")
_BACKSLASHES_BEFORE_QUOTE = re.compile(r'(\\+)(?="|$)')  # the end precedes the closing quote


def format_command_line(arguments: Iterable[str], is_windows: bool = os.name == "nt") -> str:
    """Return `arguments` as one line, quoted for cmd.exe (the OSGeo4W Shell) or a POSIX shell."""
    quote_argument = _quote_windows_argument if is_windows else shlex.quote
    return " ".join(map(quote_argument, arguments))


def _quote_windows_argument(argument: str) -> str:
    """Quote `argument` for cmd.exe, which interprets & and | outside quotes, and % even inside."""
    return "^%".join(map(_quote_windows_text, argument.split("%")))


def _quote_windows_text(text: str) -> str:
    if _SAFE_WINDOWS_TEXT.fullmatch(text):
        return text
    # Backslashes before a quote are escape characters, so they are doubled.
    escaped_text = _BACKSLASHES_BEFORE_QUOTE.sub(r"\1\1", text).replace('"', '""')
    return f'"{escaped_text}"'
