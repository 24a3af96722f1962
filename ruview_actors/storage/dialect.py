"""Every difference between the SQL that is written here, which is SQLite's, and PostgreSQL's.

Otherwise a query keeps to what both know: `ON CONFLICT`, names for subqueries, and flags that are
compared with 0 and 1. Values stand as `?`, `?1` or `:name`.
"""

import re
from functools import lru_cache

_DIFFERENCES = {
    r"(?s)/\* SQLite only \*/.*": "",  # the rest of a migration
    r"\bINTEGER\b": "BIGINT",
    r"\bBLOB\b": "BYTEA",
    r"\bTEXT\b": 'TEXT COLLATE "C"',
    r"\bx''": "''",
    r" AUTOINCREMENT| WITHOUT ROWID| INDEXED BY \w+": "",
    r"(?<= )\+(?=[a-z])": "",  # keeps SQLite from using a column's index
    r"\bgroup_concat\(": "string_agg(",
    r"\binstr\(": "strpos(",
    r"\bjson_each\(": "json_array_elements_text(",
    r"%": "%%",
    r"\?(\d+)": r"%(\1)s",
    r"\?": "%s",
    r"(?<![:\w]):([a-z]\w*)": r"%(\1)s",
}


@lru_cache(maxsize=256)
def for_postgres(query: str) -> str:
    for pattern, replacement in _DIFFERENCES.items():
        query = re.sub(pattern, replacement, query)
    return query
