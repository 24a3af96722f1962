"""The `[history]` and `[[alerts]]` tables of config.toml."""

import attrs


@attrs.frozen
class History:
    record_vitals: bool = False


@attrs.frozen
class AlertRule:
    pass
