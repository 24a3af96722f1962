"""Follows config.toml while the bridge runs, and keeps the last good one through a broken edit."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

import attrs
import trio

from ruview_actors.model.errors import SetupError
from ruview_actors.settings.config import Config, parse_config, read_config
from ruview_actors.settings.home import Home
from ruview_actors.settings.layout import Layout
from ruview_actors.settings.resolved import Settings, load_settings
from ruview_actors.storage.files import replace_file
from ruview_actors.storage.worker import Hung, Worker
from supervisors import Child, Context

logger = logging.getLogger(__name__)

LIVE = ("nodes", "sensors", "rooms", "inactivity", "rules", "alerts", "heartbeat")
_POLL_S = 1.0
_SETTLE_S = 0.2  # an editor may empty the file before it writes


class ConfigFollower:
    def __init__(
        self,
        settings: Settings,
        check: Callable[[Settings], object],
        on_change: Callable[[], None],
    ) -> None:
        """`check` raises SetupError for settings that must not be taken up."""
        self._settings, self._check, self._on_change = settings, check, on_change
        self._worker = Worker(5.0)
        self._seen: bytes | str | None = settings.config_content
        self._good = self._first = settings.config_content or b""
        self.problem: str | None = None  # quotes nothing of the file

    def child(self) -> Child:
        return Child("config", self._run)

    async def _run(self, context: Context[None]) -> None:
        context.started()
        if self._settings.demo or self._settings.config_content is None:
            await trio.sleep_forever()
        while True:
            await trio.sleep(_POLL_S)
            with suppress(Hung):
                if (content := await self._worker.run(self._read)) != self._seen:
                    await trio.sleep(_SETTLE_S)
                    if content == await self._worker.run(self._read):
                        await self._take_up(content)
                        self._seen = content

    def _read(self) -> bytes | str:
        """The content, or why there is none."""
        try:
            path = self._settings.home.config_file
            return path.read_bytes() if self._good else read_config(path)
        except (OSError, SetupError) as error:
            return getattr(error, "strerror", None) or str(error)

    async def _take_up(self, content: bytes | str) -> None:
        try:
            if isinstance(content, str):
                raise ValueError(content)
            newer, waiting = await self._worker.run(partial(self._merged, content))
        except (ValueError, SetupError) as error:
            logger.error("config.toml is broken, so the last good one stays in force: %s", error)
            self.problem = "config.toml is broken, so the last good one is in force"
            await self._worker.run(partial(_keep, self._settings.home, self._good))
            return
        self._good, self.problem = content, None
        if newer.config != self._settings.config:
            self._settings.adopt(newer)
            self._on_change()
            logger.info("config.toml was read again")
        if waiting:
            self.problem = f"config.toml has changes that need a restart: {', '.join(waiting)}"
            logger.warning("%s", self.problem)
        await self._worker.run(partial(_keep, self._settings.home, None))

    def _merged(self, content: bytes) -> tuple[Settings, list[str]]:
        """The settings to run on, and the changed tables that they do not follow."""
        first, last, edited = map(parse_config, (self._first, self._good, content))
        changes = {n: getattr(edited, n) for n in LIVE if getattr(edited, n) != getattr(last, n)}
        config = attrs.evolve(self._settings.config, **changes)
        newer = attrs.evolve(self._settings, config=config, layout=Layout.of(config))
        self._check(newer)
        others = (name for name in attrs.fields_dict(Config) if name not in LIVE)
        return newer, [name for name in others if getattr(edited, name) != getattr(first, name)]


def _keep(home: Home, good: bytes | None) -> None:
    with suppress(OSError):
        if good is None:
            return home.kept_config_file.unlink(missing_ok=True)
        replace_file(home.kept_config_file, good)


def settings_to_run(environ: Mapping[str, str], check: Callable[[Settings], object]) -> Settings:
    """A typo that a running bridge has outlived must not keep it from starting after a power cut.

    Raises SetupError.
    """
    home = Home.locate(environ)
    try:
        check(settings := load_settings(environ))
    except SetupError as error:
        try:
            return load_settings(environ, home.kept_config_file.read_bytes())
        except (OSError, SetupError):
            raise error from None
    _keep(home, None)
    return settings
