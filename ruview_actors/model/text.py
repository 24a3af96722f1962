"""Outside text, made safe to compare and to repeat."""

import unicodedata
from collections.abc import Sequence


def folded(name: str) -> str:
    """The same for names that look the same, whatever their case, spaces or form of accents."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def quoted(text: object) -> str:
    """Outside text made safe and short enough to repeat in a message."""
    shown = repr(text[:80] if isinstance(text, str) else text)
    return shown if len(shown) <= 80 else shown[:77] + "..."


def printable(text: str) -> str:
    """Outside text with its line breaks and escape sequences spelled out, for a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def first_of(names: Sequence[str], most: int = 40) -> str:
    """A list short enough for a message, such as `1, 2 and 7 more`."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


def trimmed(text: str | None) -> str | None:
    return text and text.strip()


def comma_list(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))
