"""What an RV can foresee of a subtask's failing at a place."""

from offramp.model.episode import Constants
from offramp.model.jit import rule
from offramp.model.kinds import is_wired
from offramp.model.view import Place, View


@rule
def has_room(view: View) -> bool:
    """Return whether any open place is not full."""
    for at in range(view.point.place_count):  # noqa: SIM110
        if not view.places[at].is_full:
            return True
    return False


@rule
def is_passed_over(view: View, place: Place) -> bool:
    """Return whether a place is full while another is not."""
    return place.is_full and has_room(view)


@rule
def outlasts_coverage(constants: Constants, view: View, place: Place) -> bool:
    """Return whether a wired place is expected to lose the result: the RV will have left its way, with no handover."""
    if constants.handover or not is_wired(place.kind):
        return False
    return place.expected_delay_s - place.return_s > view.peers[place.peer].contact_s
