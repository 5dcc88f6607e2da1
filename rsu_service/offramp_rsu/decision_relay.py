"""Under a joint policy, takes RVs' due decisions to the BS and its choices back. Each gets the outlook of now."""

from offramp.protocol.checks import BadMessage, check_choice, check_due_decision
from offramp.runtime.server.agenda import Agenda
from offramp.runtime.server.member import Server
from offramp.wire.v1.offloading_pb2 import Choice, DueDecision
from offramp_rsu.outlooks import Outlooks


class DecisionRelay:
    """Passes messages between RVs and the BS. It keeps nothing, so a restart loses only what was on its way."""

    def __init__(self, server: Server, agenda: Agenda, outlooks: Outlooks) -> None:
        self._server = server
        self._agenda = agenda
        self._outlooks = outlooks
        server.on(DueDecision, self._pass_up, self._check)
        server.on(Choice, self._pass_down, lambda choice: check_choice(server.world, choice))

    def _check(self, decision: DueDecision) -> None:
        check_due_decision(self._server.world, decision, self._server.now_s)
        if (decision.request.sender, decision.request.receiver) != (decision.sender, decision.receiver):
            raise BadMessage("a due decision has its own RV's request to the same RSU")

    def _pass_up(self, decision: DueDecision) -> None:
        decision.outlook.CopyFrom(self._outlooks.asked(decision.request))
        decision.sender = self._server.name
        decision.receiver = "bs"
        self._server.outbox.append(decision)

    def _pass_down(self, choice: Choice) -> None:
        self._agenda.catch_up(self._server.now_s)
        choice.outlook.CopyFrom(self._outlooks.unasked(choice.vehicle, choice.server))
        choice.sender = self._server.name
        choice.receiver = choice.vehicle
        self._server.outbox.append(choice)
