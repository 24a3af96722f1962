"""The sign-ins as a server sees them: a copy in memory, read again when something is not in it."""

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import trio

from ruview_actors.access import edits
from ruview_actors.access.document import Token
from ruview_actors.access.policy_file import edit_policy
from ruview_actors.access.sign_ins import ConsentCodes, SignIn, SignInFile
from ruview_actors.model.errors import SetupError
from ruview_actors.settings.home import Home
from ruview_actors.storage.database import Database
from ruview_actors.storage.worker import Crowded, Hung, Worker

logger = logging.getLogger(__name__)
T = TypeVar("T")

READ_EVERY_S = 0.2  # at the most, however many strangers ask
MAX_WAITING = 64
_EDIT_DEADLINE_S = 10.0


class SignInCache:
    """Its async methods raise Unavailable."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._database = Database(home.sign_ins, partial(SignInFile, home))
        self._turn = trio.Lock()  # so that an older copy cannot replace a newer one
        self._policy_editor = Worker(_EDIT_DEADLINE_S)
        self._read_at = -math.inf
        self._waiting = 0
        self.codes: ConsentCodes | None = None  # until the store has been read
        self.sign_ins: dict[str, SignIn] = {}
        self.by_access_token: dict[str, SignIn] = {}

    async def aclose(self) -> None:
        await self._database.aclose()

    async def catch_up(self) -> bool:
        """Learn what `approve` and other servers have stored. False if too many wait already."""
        if self._waiting >= MAX_WAITING:
            return False
        asked_at = trio.current_time()
        self._waiting += 1
        try:
            await trio.sleep_until(self._read_at + READ_EVERY_S)
            async with self._turn:
                if self._read_at < asked_at:
                    self._read_at = trio.current_time()
                    self.codes, found = await self._database.use(lambda f: (f.codes, f.read()))
                    self._keep(found)
        finally:
            self._waiting -= 1
        return True

    async def change(self, work: Callable[[dict[str, SignIn]], T]) -> T:
        def changed(file: SignInFile) -> tuple[dict[str, SignIn], T]:
            with file.changing() as sign_ins:
                return sign_ins, work(sign_ins)

        async with self._turn:
            sign_ins, result = await self._database.use(changed, within_s=8)
            self._keep(sign_ins)
        return result

    async def relist(self, sign_in: SignIn, change: Callable[[Token], Token | None]) -> None:
        """Change its entry in the policy. Removing that ends its sessions, in every process."""
        edit = partial(edits.change_credential, sha256=sign_in.id, change=change)
        try:
            await self._policy_editor.run(partial(edit_policy, self._home, edit))
        except (SetupError, Crowded, Hung) as error:
            cause = str(error) or "the disk does not answer"
            logger.error("an OAuth client's entry was not updated: %s", cause)

    def _keep(self, sign_ins: dict[str, SignIn]) -> None:
        self.sign_ins = sign_ins
        self.by_access_token = {key: s for s in sign_ins.values() for key in s.access_tokens}
