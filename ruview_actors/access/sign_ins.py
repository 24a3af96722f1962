"""What is stored of the OAuth clients that the owner has approved. Strangers store nothing.

Each sign-in is also a token of its agent in policy.json, and counts only while it is listed there.
"""

import hashlib
import hmac
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from msgspec import Struct

from ruview_actors.settings.home import Home
from ruview_actors.storage.sql import Schema, open_store

MAX_SIGN_INS = 100
APPROVAL_S = 600  # how long a consent code is shown; it can be approved for as long again
IDLE_S = 90 * 86_400  # a client that has not refreshed for this long must sign in anew

_MIGRATIONS = (
    """CREATE TABLE code_key (key TEXT NOT NULL);
    CREATE TABLE sign_ins (id TEXT PRIMARY KEY, body TEXT NOT NULL)""",
)
SIGN_INS = Schema("ruview_oauth", int.from_bytes(b"RVOA"), _MIGRATIONS)
_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"  # Crockford's
_AS_MEANT = str.maketrans("OIL", "011", "- ")
_BODY, _CHECK = 8, 2


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


class Authorization(Struct, frozen=True):
    """What a client asked for."""

    client_id: str
    redirect_uri: str | None
    code_challenge: str
    resource: str


class SignIn(Struct):
    """Secrets are held as their digests, each with the Unix second at which it lapses."""

    id: str
    consent_code: str | None  # until the client has its first tokens
    expires: float
    asked: Authorization | None = None
    codes: dict[str, float] = {}
    family: str | None = None  # starts each of its refresh tokens, so that old ones are known
    refresh_tokens: dict[str, float] = {}
    access_tokens: dict[str, float] = {}


class ConsentCodes:
    """A code is worked out from the request and the time, so showing one stores nothing."""

    def __init__(self, key: str) -> None:
        self._key = key.encode()

    def of(self, asked: Authorization) -> list[str]:
        """The code to show now, and then those shown earlier whose approval may still stand."""
        bodies = ((slot, self._signed(slot, asked, _BODY)) for slot in _slots(3))
        return [body + self._signed(slot, body, _CHECK) for slot, body in bodies]

    def read(self, typed: str) -> str | None:
        """The code, if it is one that was shown lately."""
        code = typed.upper().translate(_AS_MEANT)
        body, check = code[:_BODY], code[_BODY:]
        is_ours = code.isascii() and any(check == self._signed(s, body, _CHECK) for s in _slots(2))
        return code if is_ours else None

    def _signed(self, slot: int, value: object, length: int) -> str:
        signature = hmac.digest(self._key, msgspec.json.encode([slot, value]), "sha256")
        return "".join(_ALPHABET[byte % len(_ALPHABET)] for byte in signature[:length])


def _slots(count: int) -> range:
    now = int(time.time() // APPROVAL_S)
    return range(now, now - count, -1)


class SignInFile:
    """Everything here blocks."""

    def __init__(self, home: Home) -> None:
        self._database = database = open_store(home.sign_ins, SIGN_INS)
        with database.transaction():
            if not database.execute("SELECT key FROM code_key").fetchone():
                database.execute("INSERT INTO code_key VALUES (?)", [secrets.token_hex(32)])
            self.codes = ConsentCodes(database.execute("SELECT key FROM code_key").fetchone()[0])

    def close(self) -> None:
        self._database.close()

    def read(self) -> dict[str, SignIn]:
        rows = self._database.execute("SELECT id, body FROM sign_ins")
        return {key: msgspec.json.decode(body, type=SignIn) for key, body in rows}

    @contextmanager
    def changing(self) -> Iterator[dict[str, SignIn]]:
        """All sign-ins by id. What is done to them is stored at once, or not at all."""
        with self._database.transaction():
            before, after = self.read(), self.read()
            yield after
            for key in before.keys() | after.keys():
                if before.get(key) != after.get(key):
                    self._database.execute("DELETE FROM sign_ins WHERE id = ?", [key])
                    if key in after:
                        body = msgspec.json.encode(after[key]).decode()
                        self._database.execute("INSERT INTO sign_ins VALUES (?, ?)", [key, body])
