"""What a home keeps in PostgreSQL, as the files of a backup. So any backup fits any home.

Everything here blocks, and raises what storage does.
"""

from contextlib import closing
from pathlib import Path

from ruview_actors.access.document import Document, render
from ruview_actors.access.policy_file import replace_policy, stored_policy
from ruview_actors.access.sign_ins import SIGN_INS
from ruview_actors.access.trail import AUDIT, Trail
from ruview_actors.history.store import HISTORY
from ruview_actors.model.database_url import DatabaseUrl
from ruview_actors.sensing.ingest.pseudonyms import KEY_NAME, shared_key
from ruview_actors.settings.home import Home
from ruview_actors.storage.archive import application_id
from ruview_actors.storage.sql import copy_store
from ruview_actors.vectors.file import POSES, VectorFile

OUTSIDE_VECTORS = "outside/vectors.db"
_POLICY, _KEY = "config/policy.json", f"data/{KEY_NAME}"
_STORES = {"data/history.db": HISTORY, "data/audit.db": AUDIT, "config/oauth.db": SIGN_INS}


def is_shared(name: str, file: Path) -> bool:
    """Whether the database stands in for this file."""
    return name in (_POLICY, *_STORES) or application_id(file) == POSES.application_id


def export(home: Home, url: DatabaseUrl, scratch: Path) -> dict[str, Path]:
    """By their names in a backup. Nothing, if no home has used the database."""
    with closing(Trail(url)) as trail, closing(VectorFile(url)) as poses:
        if (policy := stored_policy(home)) is None and not trail.row_count():
            return {}
        stores = _STORES | ({OUTSIDE_VECTORS: POSES} if poses.read(0, 1)[0] else {})
    files = {}
    for name, schema in stores.items():
        files[name] = scratch / Path(name).name
        copy_store(schema, url, files[name])
    for name, content in {_POLICY: policy, _KEY: shared_key(url, None)}.items():
        if content is not None:
            files[name] = scratch / Path(name).name
            files[name].write_bytes(content)
    return files


def take_in(home: Home, url: DatabaseUrl, files: dict[str, Path]) -> None:
    """Each store is replaced whole or not at all."""
    policy = files[_POLICY].read_bytes() if _POLICY in files else None
    replace_policy(home, lambda old: policy or old or render(Document()))
    for name, schema in _STORES.items():
        if name in files:
            copy_store(schema, files[name], url)
    if poses := [path for path in files.values() if application_id(path) == POSES.application_id]:
        fullest = max(poses, key=lambda path: path.stat().st_size)
        copy_store(POSES, files.get(OUTSIDE_VECTORS, fullest), url)
    if _KEY in files:
        shared_key(url, files[_KEY].read_bytes(), replace=True)
