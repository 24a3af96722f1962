"""The running parts that handlers read from and talk to."""

from collections.abc import Callable

import attrs

from ruview_actors.audit.actor import Audit
from ruview_actors.cache.store import Cache
from ruview_actors.delivery.lease import Lessor
from ruview_actors.delivery.subscription import Subscription
from ruview_actors.gate.usage import Usage
from ruview_actors.policy.actor import Policy
from ruview_actors.policy.authority import Authority
from ruview_actors.recorder.service import Recorder
from ruview_actors.sessions.quota import Handles, Quota
from ruview_actors.sessions.registry import Sessions
from ruview_actors.settings.resolved import Settings
from ruview_actors.vector.service import Vectors
from supervisors import Snapshot


@attrs.frozen
class Services:
    settings: Settings
    cache: Cache
    policy: Policy
    audit: Audit
    authority: Authority
    sessions: Sessions
    lessor: Lessor
    subscriptions: Handles[Subscription]
    callbacks: Quota
    vectors: Vectors
    recorder: Recorder
    usage: Usage
    supervision: Callable[[], Snapshot]
