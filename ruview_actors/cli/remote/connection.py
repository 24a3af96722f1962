"""A bridge as the commands see it, however it is reached."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import msgspec

from ruview_actors.model.errors import SetupError
from ruview_actors.model.text import printable

Answer = dict[str, Any]

ANSWER_S = 5.0
CONNECT_S = 30.0


class Refused(Exception):
    """The bridge's own refusal of one call."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(printable(f"{code}: {message}"))
        self.code = code
        self.message = printable(message)


class Lost(SetupError):
    """No answer came, and one may come if we ask again."""


class NeedsToken(SetupError):
    """A bridge turned down our token, or our lack of one."""


class ListedTool(msgspec.Struct, rename="camel"):
    name: str
    input_schema: dict[str, Any]


class _Refusal(msgspec.Struct):
    error: str
    message: str


def listed_name(tool: str) -> str:
    """`presence.now`, `ruview.presence.now` and the like, as a bridge lists them."""
    return "ruview_" + tool.strip().lower().replace(".", "_").replace("-", "_").removeprefix(
        "ruview_"
    )


class Remote(ABC):
    """Its methods raise SetupError, of which Lost is worth another try."""

    label: str
    is_own = False  # started for this command, so it knows nothing at first

    @abstractmethod
    async def tools(self) -> list[ListedTool]: ...

    @abstractmethod
    async def _call(self, name: str, arguments: Answer, within_s: float) -> tuple[str, bool]:
        """The result's text, and whether it is an error."""

    async def call(
        self, tool: str, arguments: Mapping[str, Any] | None = None, *, within_s: float = ANSWER_S
    ) -> Answer:
        """Also raises Refused."""
        text, is_error = await self._call(listed_name(tool), dict(arguments or {}), within_s)
        try:
            if not is_error:
                return msgspec.json.decode(text, type=Answer)
            refusal = msgspec.json.decode(text, type=_Refusal)
        except msgspec.DecodeError:
            raise SetupError(f"{self.label} does not answer as ruview-actors does") from None
        raise Refused(refusal.error, refusal.message)
