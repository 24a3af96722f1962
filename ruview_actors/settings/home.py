"""Where configuration, policy and data live."""

from collections.abc import Mapping
from pathlib import Path

import attrs

from ruview_actors.directories import home_directories
from ruview_actors.model.database_url import DatabaseUrl, Place
from ruview_actors.model.errors import SetupError
from ruview_actors.model.text import quoted


@attrs.frozen
class Home:
    config_dir: Path
    data_dir: Path
    # Each stands in for the stores of its directory. They differ only in a replay, which obeys
    # the home's policy and keeps its own data.
    config_url: DatabaseUrl | None = None
    data_url: DatabaseUrl | None = None

    @classmethod
    def at(cls, directory: Path) -> "Home":
        return cls(directory, directory)

    @classmethod
    def locate(cls, environ: Mapping[str, str]) -> "Home":
        directories = home_directories(environ)
        config_dir, data_dir = (user_path(each, "RUVIEW_HOME").absolute() for each in directories)
        return cls(config_dir, data_dir)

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

    @property
    def audit(self) -> Place:
        return self.data_url or self.audit_file

    @property
    def history(self) -> Place:
        return self.data_url or self.history_file

    @property
    def sign_ins(self) -> Place:
        return self.config_url or self.config_dir / "oauth.db"

    @property
    def kept_config_file(self) -> Path:
        """The last good config.toml, while the real one is broken."""
        return self.data_dir / "last-good-config.toml"

    @property
    def clock_file(self) -> Path:
        return self.data_dir / "clock.json"


def user_path(spelled: str, source: str) -> Path:
    try:
        return Path(spelled).expanduser()
    except RuntimeError:
        raise SetupError(f"{source}: {quoted(spelled)} names a user who does not exist") from None
