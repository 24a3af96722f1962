"""Names as people type them."""

import unicodedata


def folded(name: str) -> str:
    """The same for names that look the same, whatever their case, spaces or form of accents."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
