"""Where a home's PostgreSQL is. Its text never shows the password."""

import re
from pathlib import Path
from urllib.parse import unquote

import attrs

_HOST = r"(?:\[[0-9a-f:.]+\]|[\w.%-]*)(?::\d{1,5})?"
# The password runs up to the last @, so it may be pasted in as it is. One that starts like
# a port, a name and a query is no password.
_URL = re.compile(
    r"postgres(?:ql)?(?:\+psycopg)?://(?:(?P<user>[^:/?]*)(?::(?P<password>(?!\d+/.*\?).*))?@)?"
    rf"(?P<address>{_HOST}(?:,{_HOST})*(?:/[\w.%-]*)?)(?:\?(?P<query>\w+=[^@]*))?",
    re.IGNORECASE,
)


@attrs.frozen
class DatabaseUrl:
    address: str  # hosts, ports and the database's name
    options: tuple[tuple[str, str], ...] = attrs.field(repr=False)  # libpq's

    name = "PostgreSQL"  # as a file's name, for those who are not told where it is

    @classmethod
    def parse(cls, spelled: str) -> "DatabaseUrl":
        """Raises ValueError, which repeats none of it."""
        if not (parts := _URL.fullmatch(spelled.strip())):
            raise ValueError("write it like postgresql://user:password@host:5432/name")
        pairs = [(name, parts[name]) for name in ("user", "password")]
        pairs += [pair.partition("=")[::2] for pair in (parts["query"] or "").split("&")]
        return cls(parts["address"], tuple((name, unquote(text)) for name, text in pairs if text))

    def __str__(self) -> str:
        return f"postgresql://{self.address}"


Place = Path | DatabaseUrl  # of one store
