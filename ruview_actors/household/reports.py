"""What goes into the household's state machine, and what comes out of it."""

from msgspec import Struct, structs

from ruview_actors.household.snapshot import NodeView
from ruview_actors.model.events import Event
from ruview_actors.model.readings import Primitive, PrimitiveState, Source


class Report(Struct, frozen=True, kw_only=True, gc=False):
    """All that a node has said lately. Giving the same one twice changes nothing."""

    heard_at: float = 0  # its newest data of any kind
    heard_until_at: float = 0
    read_at: float = 0  # its newest word on presence, which the next fields belong to
    fresh_until_at: float = 0
    present: bool = False
    motion: bool | None = None
    sources: tuple[Source, ...] = ()  # the fresh ones; this is the word of the first
    n_persons: int | None = None
    breathing_bpm: float | None = None
    heart_bpm: float | None = None
    flagged_at: float = 0  # its newest fall flag
    flag_stamp: int = 0  # differs from one flag to the next
    published: dict[Primitive, tuple[PrimitiveState, float]] | None = None  # with their expiry

    def shifted(self, seconds: float) -> "Report":
        names = [name for name in self.__struct_fields__ if name.endswith("_at")]
        times = {name: at + seconds for name in names if (at := getattr(self, name))}
        return structs.replace(self, **times)


NO_REPORT = Report()


class Stretch(Struct, frozen=True, gc=False):
    """A time for which a node's presence was known, and did not change."""

    node_id: str
    start_at: float
    end_at: float
    occupied: bool
    moving: bool | None = None
    breathing_bpm: float | None = None
    heart_bpm: float | None = None


class Vacancy(Struct, frozen=True, gc=False):
    """A time that was held as occupied, and has turned out to follow a departure."""

    node_id: str
    start_at: float
    end_at: float


class Checkpoint(Struct, frozen=True, gc=False):
    """Every stretch up to `until_at` has been given."""

    since_at: float  # the home has been watched with no break since
    previous_at: float  # the checkpoint before, or `since_at`
    until_at: float
    hearing: bool  # whether any node reports, or has yet to have its chance


Span = Stretch | Vacancy | Checkpoint


class Output(Struct):
    """What some steps gave, each list in order."""

    # A fall comes again whenever more is known of it, beside its previous form.
    events: list[tuple[Event | None, Event]] = []
    views: list[tuple[NodeView | None, NodeView]] = []  # those whose primitives changed
    spans: list[Span] = []
