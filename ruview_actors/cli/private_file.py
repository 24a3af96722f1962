"""A new file that only its owner can read."""

import os
from io import FileIO
from pathlib import Path

from ruview_actors.errors import SetupError


def create_private(path: Path, *, replace: bool) -> FileIO:
    """Raises SetupError."""
    try:
        if replace and path.is_file():
            path.unlink()  # writing into it would keep its mode
        return FileIO(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600))
    except FileExistsError:
        raise SetupError(f"{path} exists; choose another name, or add --force.") from None
    except OSError as error:
        raise SetupError(f"cannot create {path}: {error.strerror}") from None
