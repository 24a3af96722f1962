"""The `[primitives]` table of config.toml."""

import attrs


@attrs.frozen
class Thresholds:
    pass
