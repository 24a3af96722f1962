"""Where configuration, policy and data live."""

from collections.abc import Mapping
from pathlib import Path

import attrs

from ruview_actors.model.errors import SetupError
from ruview_actors.model.text import quoted


@attrs.frozen
class Home:
    config_dir: Path
    data_dir: Path

    @classmethod
    def at(cls, directory: Path) -> "Home":
        return cls(directory, directory)

    @classmethod
    def locate(cls, environ: Mapping[str, str]) -> "Home":
        if directory := environ.get("RUVIEW_HOME", "").strip():
            return cls.at(user_path(directory, "RUVIEW_HOME").absolute())
        import platformdirs

        directories = platformdirs.PlatformDirs("ruview-actors", appauthor=False)
        return cls(directories.user_config_path, directories.user_data_path)

    def create(self) -> None:
        for directory in {self.config_dir, self.data_dir}:
            try:
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            except OSError as error:
                raise SetupError(
                    f"cannot create {directory}: {error.strerror}. "
                    "Set RUVIEW_HOME to a directory you can write to."
                ) from None

    @property
    def config_file(self) -> Path:
        return self.config_dir / "config.toml"

    @property
    def policy_file(self) -> Path:
        return self.config_dir / "policy.json"

    @property
    def audit_file(self) -> Path:
        return self.data_dir / "audit.db"

    @property
    def history_file(self) -> Path:
        return self.data_dir / "history.db"


def user_path(spelled: str, source: str) -> Path:
    try:
        return Path(spelled).expanduser()
    except RuntimeError:
        raise SetupError(f"{source}: {quoted(spelled)} names a user who does not exist") from None
