"""The running parts that handlers read from and talk to."""

from collections.abc import Callable

import attrs

from ruview_actors.access.audit import Audit
from ruview_actors.access.authority import Authority
from ruview_actors.access.policy import Policy
from ruview_actors.history.service import Recorder
from ruview_actors.sensing.cache import Cache
from ruview_actors.sessions.follower import SubscriptionAccess
from ruview_actors.sessions.quota import Handles, Quota
from ruview_actors.sessions.registry import Sessions
from ruview_actors.sessions.subscription import Subscription
from ruview_actors.settings.resolved import Settings
from ruview_actors.tools.gate.usage import Usage
from ruview_actors.vectors.service import Vectors
from supervisors import Snapshot


@attrs.frozen
class Services:
    settings: Settings
    cache: Cache
    policy: Policy
    audit: Audit
    authority: Authority
    sessions: Sessions
    access: SubscriptionAccess
    subscriptions: Handles[Subscription]
    callbacks: Quota
    vectors: Vectors
    recorder: Recorder
    usage: Usage
    supervision: Callable[[], Snapshot]
