"""The `Policy` interface, and the three bases that concrete policies build on."""

import contextlib
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.model.action import CLOSED, Action, Actions
from offramp.model.deciding import PolicySpec
from offramp.model.kinds import MEC
from offramp.model.observation import Inputs, Layout, Observations, Scales, actor_inputs
from offramp.model.plain_policies import PLAIN_POLICIES, SCRIPTED
from offramp.model.tables import new_table, record_at
from offramp.model.view import MEC_PLACE
from offramp.policies.decision import Decision
from offramp.policies.shares import Shares, actions_in_shares

Indices = NDArray[np.int64]


class OpenDecisions(Protocol):
    """The decisions that an engine is waiting for, a row for each."""

    observations: Observations
    """What networks see. A row is filled only if the `PolicySpec` of its RV names a layout."""

    def vehicles(self, rows: Indices) -> Sequence[str]:
        """Return the id of the RV that decides in each of these rows."""

    def describe(self, row: int) -> Decision:
        """Return that row's decision, as a user's function sees it."""


class Layer(NamedTuple):
    """A policy's name, and the share of the RVs that get it in place of what earlier layers gave them."""

    name: str
    share: float = 1.0


class Policy:
    """Decides where subtasks run. Engines and commands use a policy only through this interface.

    An engine first asks for each RV's `spec`, and then calls `choose` for the decisions that compiled code has not
    settled. A subclass must have those two. Everything else has a default that suits most policies.
    """

    name: str = ""
    """What results call it."""

    fingerprint: str = ""
    """A text that is equal for two policies only if they decide alike."""

    metadata: Mapping[str, Any] = {}
    """What `offramp export` recorded of its training, if anything."""

    keeps_notes: bool = False
    """Whether it may keep state between decisions. If so, it is given one episode after another, in one process."""

    is_plain: bool = False
    """Whether it is a built-in rule, which compiled code follows by itself."""

    is_joint: bool = False
    """Whether `choose` must get all the decisions of an instant together, and nothing else. It `keeps_notes` too."""

    is_bare_function: bool = False
    """Whether it is a function that the calling program passed in, so that no file holds it."""

    needs_future: bool = False
    """Whether it plans a whole episode in advance. If so it cannot `choose`, and the simulator searches for it."""

    starts: tuple["Policy", ...] = ()
    """If it `needs_future`, the policies whose best schedule its search begins with."""

    replays: int = 0
    """If it `needs_future`, how often its search replays each stretch of an episode."""

    def spec(self, vehicle: str) -> PolicySpec:
        """Return what compiled code does at this RV's decisions: follow a rule, write an observation, or just pause."""
        raise NotImplementedError

    def choose(self, decisions: OpenDecisions, rows: Indices) -> Actions:
        """Return an action for each of these rows."""
        raise NotImplementedError

    def first_row_chooser(self, decisions: OpenDecisions) -> Callable[[], Action]:
        """Return a function that does what `choose` does for row 0 alone, as quickly as this policy can.

        It may be kept, and called again whenever that row has a new decision. Call it only inside `running`.
        """
        first_row = np.arange(1)
        return lambda: record_at(Action, self.choose(decisions, first_row), 0)

    def running(self) -> contextlib.AbstractContextManager[None]:
        """Return the context that a `first_row_chooser` needs. It may be held over many decisions."""
        return contextlib.nullcontext()

    @property
    def network(self) -> "NetworkPolicy | None":
        """The neural network behind it, or None. Of several, it is the first RV's, in the last layer."""
        return None

    @property
    def layers(self) -> list[Layer]:
        """Which share of the RVs has which policy. Only a mix has more than one layer."""
        return [Layer(self.name)]

    @property
    def policies(self) -> Mapping[str, "Policy"]:
        """The policy of each of its `layers`, by that layer's name."""
        return {self.name: self}

    @property
    def files_read(self) -> Mapping[str, str]:
        """The SHA-256 of each of the user's files that it has read so far, by the file's path."""
        return {}

    def for_fleet(self, rv_ids: Collection[str]) -> "Policy":
        """Return the policy, ready to decide for these RVs. Only a mix needs to know them."""
        return self

    def with_starts(self, policies: Sequence["Policy"]) -> "Policy":
        """Return the policy with these among its `starts`, or itself if it does not search."""
        return self

    def fresh_copy(self) -> "Policy":
        """Return a copy that has no notes yet, and shares none. Return itself if it cannot have notes of its own."""
        return self

    def save(self, folder: Path) -> dict[str, object]:
        """Write any files that a copy of it needs into the folder. Return what else `kept.load_kept_policy` needs."""
        return {}


class PlainPolicy(Policy):
    """A built-in rule, such as `greedy`."""

    is_plain = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.fingerprint = name
        self._rule = PLAIN_POLICIES.index(name)

    def spec(self, vehicle: str) -> PolicySpec:
        return PolicySpec(plain_rule=self._rule, listed_order=self._rule == SCRIPTED)

    def choose(self, decisions: OpenDecisions, rows: Indices) -> Actions:
        """Raise InputError. The engine follows the rule itself, and asks only if a script cannot be followed."""
        decision = decisions.describe(rows[0])
        scripted = decision._open().scripted()
        if scripted.place != CLOSED:
            raise InputError(
                f"policy `{self.name}`, on subtask `{decision.subtask.id}` of task `{decision.task.id}`: "
                f"{decision._out_of_range(scripted)}"
            )
        cause = "that SV is out of range, about to be, held by another vehicle, or out of energy"
        if decision._scripted_kind == MEC:
            nearest = decision.places[MEC_PLACE].server
            cause = f"that RSU is beyond `backhaul.reach` of the nearest, `{nearest}`, and holds none of its inputs"
        raise InputError(
            f"policy `{self.name}` picked a place that is not open to subtask `{decision.subtask.id}` of task "
            f"`{decision.task.id}` at {decision.time_s:.4f} s: {cause}"
        )


class NetworkPolicy(Policy):
    """A neural network, which sees observations in one layout.

    Without an `act`, it stands for an environment's agent.
    """

    def __init__(self, layout: Layout, scales: Scales) -> None:
        self.layout = layout
        self.scales = scales
        self._spec = PolicySpec(**asdict(scales), layout=layout.code)

    @property
    def network(self) -> "NetworkPolicy":
        return self

    def spec(self, vehicle: str) -> PolicySpec:
        return self._spec

    def choose(self, decisions: OpenDecisions, rows: Indices) -> Actions:
        inputs = actor_inputs(decisions.observations, rows, self.layout)
        actions, shares = self.act_with_shares(inputs)
        return actions_in_shares(decisions.observations.place[rows, actions], shares)

    def act(self, inputs: Inputs) -> Indices:
        """Return an open action of its layout for each row of a batch of inputs."""
        raise NotImplementedError

    def act_with_shares(self, inputs: Inputs) -> tuple[Indices, Shares]:
        """Return what `act` does, and the shares that go with those actions. By default there are none."""
        return self.act(inputs), {}

    def bare_call(self, inputs: Inputs) -> Callable[[], Any]:
        """Return a function that runs the network on these inputs and does nothing else, for timing it."""
        return functools.partial(self.act, inputs)


class Assignment(Policy):
    """Gives each RV a policy of its own. The RVs that share one are decided in one batch."""

    def __init__(self, policy_of: Callable[[str], Policy]) -> None:
        self.policy_of = functools.cache(policy_of)

    def spec(self, vehicle: str) -> PolicySpec:
        return self.policy_of(vehicle).spec(vehicle)

    def choose(self, decisions: OpenDecisions, rows: Indices) -> Actions:
        positions_by_policy: dict[Policy, list[int]] = {}
        for position, vehicle in enumerate(decisions.vehicles(rows)):
            positions_by_policy.setdefault(self.policy_of(vehicle), []).append(position)
        actions = new_table(Action, len(rows))
        for policy, positions in positions_by_policy.items():
            actions[positions] = policy.choose(decisions, rows[positions])
        return actions
