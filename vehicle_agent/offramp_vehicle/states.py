"""An RV's states, and what takes it from one to the next.

An RV has one decision under way at most, and an offload for each subtask that it has sent off or fetches the
inputs of. `IGNORED` has the events that may come late or twice, and then change nothing. Any other event that a
state's row lacks is an error: the RV's own if it is about a decision, and else the server's, whose message is refused.
"""

from enum import Enum, auto


class Event(Enum):
    SOON_DUE = "a decision will be due within a round trip"
    DUE = "a decision is due"
    NOT_DUE = "no subtask is ready after all"
    OUTLOOK = "the `Outlook` comes"
    KNOWN = "a decision is due, and it goes by the latest outlook"
    OUT_OF_RANGE = "the subtask has far inputs and no RSU covers the RV, so its task fails"
    CHOICE = "the policy chooses"
    JOINT = "the policy is a joint one, so the RV sends a `DueDecision`"
    ANSWER = "the BS's `Choice` comes"
    CLOSED = "the `Choice` comes, but its subtask or its place is no longer open"
    DISPATCH = "the subtask is started or sent off"
    OVERDUE = "the answer is overdue, so the RV computes the subtask itself"
    ACCEPTED = "`Accepted` comes"
    REFUSED = "`Refused` comes"
    REJECTED = "`Refused` says that the computer has rejected it, so its task fails"
    RADIO = "it gets the radio"
    FAILED = "its task fails"
    UPLOADED = "`Uploaded` comes"
    DOWNLOADED = "`Downloaded` comes"
    RESULT = "`Result` comes"


class Deciding(Enum):
    IDLE = auto()
    ASKED_AHEAD = auto()
    INFORMED = auto()
    ASKING = auto()
    CHOOSING = auto()
    ASKING_BS = auto()
    CHOSEN = auto()


class Offloading(Enum):
    FETCHING = auto()
    FETCHED = auto()
    CLAIMING = auto()
    QUEUED = auto()
    SENT = auto()
    UPLOADING = auto()
    COMPUTING = auto()
    BACK = auto()
    REJECTED = auto()
    CANCELLED = auto()
    WITHDRAWN = auto()


DECIDING = {
    # After an SV's refusal it uses the outlook that it had. Asking again would double the rush at a slot's start.
    Deciding.IDLE: {
        Event.SOON_DUE: Deciding.ASKED_AHEAD,
        Event.DUE: Deciding.ASKING,
        Event.KNOWN: Deciding.CHOOSING,
        Event.REFUSED: Deciding.INFORMED,
    },
    Deciding.ASKED_AHEAD: {
        Event.OUTLOOK: Deciding.INFORMED,
        Event.DUE: Deciding.ASKING,
        Event.NOT_DUE: Deciding.IDLE,
        Event.REFUSED: Deciding.INFORMED,
    },
    Deciding.INFORMED: {Event.DUE: Deciding.CHOOSING, Event.NOT_DUE: Deciding.IDLE, Event.REFUSED: Deciding.INFORMED},
    Deciding.ASKING: {Event.OUTLOOK: Deciding.CHOOSING, Event.OVERDUE: Deciding.IDLE, Event.NOT_DUE: Deciding.IDLE},
    Deciding.CHOOSING: {
        Event.CHOICE: Deciding.CHOSEN,
        Event.JOINT: Deciding.ASKING_BS,
        Event.OUT_OF_RANGE: Deciding.IDLE,
    },
    Deciding.ASKING_BS: {
        Event.ANSWER: Deciding.CHOSEN,
        Event.CLOSED: Deciding.IDLE,
        Event.OVERDUE: Deciding.IDLE,
        Event.NOT_DUE: Deciding.IDLE,
    },
    Deciding.CHOSEN: {Event.DISPATCH: Deciding.IDLE},
}

_ENDS = {Event.REFUSED: Offloading.WITHDRAWN, Event.OVERDUE: Offloading.WITHDRAWN, Event.FAILED: Offloading.CANCELLED}
# Another server's stream may overtake this one's, so a result can come at any time.
_UNDER_WAY = {
    Event.UPLOADED: Offloading.COMPUTING,
    Event.RESULT: Offloading.BACK,
    Event.REJECTED: Offloading.REJECTED,
    **_ENDS,
}
OFFLOADING = {
    Offloading.FETCHING: {Event.ACCEPTED: Offloading.FETCHING, Event.DOWNLOADED: Offloading.FETCHED, **_ENDS},
    Offloading.CLAIMING: {Event.ACCEPTED: Offloading.CLAIMING, Event.DOWNLOADED: Offloading.QUEUED, **_ENDS},
    Offloading.QUEUED: {Event.ACCEPTED: Offloading.QUEUED, Event.RADIO: Offloading.SENT, **_ENDS},
    Offloading.SENT: {Event.ACCEPTED: Offloading.UPLOADING, **_UNDER_WAY},
    Offloading.UPLOADING: {Event.ACCEPTED: Offloading.UPLOADING, **_UNDER_WAY},
    Offloading.COMPUTING: {Event.ACCEPTED: Offloading.COMPUTING, **_UNDER_WAY},
}
AWAITING_ANSWER = (Deciding.ASKING, Deciding.ASKING_BS)
NOT_UPLOADED = (Offloading.CLAIMING, Offloading.QUEUED, Offloading.SENT, Offloading.UPLOADING)

# An SV's refusal that comes while another decision is under way is not decided again: the RV runs that subtask itself.
# In `immediate` execution, where that is the rule and not the exception, the subtask waits for its turn instead.
IGNORED: dict[Deciding | Offloading, set[Event]] = {
    Deciding.IDLE: {Event.OUTLOOK, Event.NOT_DUE},
    Deciding.ASKED_AHEAD: set(),
    Deciding.INFORMED: {Event.OUTLOOK},
    Deciding.ASKING: {Event.DUE, Event.REFUSED},
    Deciding.CHOOSING: {Event.OUTLOOK, Event.DUE, Event.NOT_DUE, Event.REFUSED},
    Deciding.ASKING_BS: {Event.OUTLOOK, Event.DUE, Event.REFUSED},
    Deciding.CHOSEN: {Event.OUTLOOK, Event.DUE, Event.NOT_DUE, Event.REFUSED},
    Offloading.FETCHING: set(),
    Offloading.CLAIMING: set(),
    Offloading.QUEUED: {Event.DOWNLOADED},
    Offloading.SENT: {Event.DOWNLOADED},
    Offloading.UPLOADING: {Event.DOWNLOADED},
    Offloading.COMPUTING: {Event.DOWNLOADED},
}
