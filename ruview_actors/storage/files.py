"""Small private files that are replaced whole. Everything here blocks."""

import os
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
    """A reader sees the old content or the new. It is not synced. Raises OSError."""
    draft = path.with_suffix(f".{os.getpid()}.new")
    try:
        draft.touch(mode=0o600)
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
