"""What the `action` layout shows of a task's risk, and how its suggestions heed a deadline."""

import pytest

from offramp.env import gym_env
from offramp.model.observation.action import CPU_SHARE
from offramp.model.observation.common import LOCAL_ACTION, MEC_ACTION, RELATIVE_COST
from offramp.model.observation.foresight import PRICED_COST
from offramp.model.observation.risks import WITH_RISK
from support import listed, subtask, task

RISK, IS_LATE, IS_LOST = 53, 54, 55
RV = {"x_m": 50, "cpu_hz": 1e9}
SLOW_RSU = {"x_m": 100, "cpu_hz": 0.5e9}


def first_rows(scenario, **options):
    return gym_env(scenario, observation="action", **options).reset(seed=0)[0]["action_options"]


def frugal(*subtasks, deadline_s=0.15, on_deadline="finish", rsu=SLOW_RSU, **keys):
    """A subtask takes 0.1 s on the RV. On the RSU it takes twice that, but costs far less."""
    one = task("t", "rv-0", *(subtasks or [subtask("a", 1e3, 1e8)]), deadline_s=deadline_s, on_deadline=on_deadline)
    return listed([rsu], [RV], tasks=[one], **{"delay_weight": 0.05} | keys)


def test_with_nothing_at_stake_there_is_no_risk():
    rows = first_rows(frugal())
    assert rows[:, WITH_RISK].tolist() == rows[:, PRICED_COST].tolist()
    assert rows[:, WITH_RISK].argmax() == MEC_ACTION
    assert not rows[:, RISK:].any()


@pytest.mark.parametrize("stake", [{"miss_penalty": 1}, {"on_deadline": "drop", "failure_penalty": 1}])
def test_a_cheap_place_that_would_be_late_is_not_preferred(stake):
    rows = first_rows(frugal(**stake))
    assert rows[:, RELATIVE_COST].argmax() == MEC_ACTION
    assert rows[:, WITH_RISK].argmax() == LOCAL_ACTION
    assert rows[[MEC_ACTION, LOCAL_ACTION], IS_LATE].tolist() == [1, 0]
    assert rows[LOCAL_ACTION, RISK] == pytest.approx(1 / (1 + (0.85 * 0.15 / 0.1) ** 6))


def test_later_subtasks_use_up_the_time_too():
    alone = first_rows(frugal(deadline_s=0.25, miss_penalty=1))
    first_of_two = first_rows(frugal(subtask("a", 1e3, 1e8), subtask("b", 1e3, 1e8), deadline_s=0.25, miss_penalty=1))
    assert (alone[MEC_ACTION, IS_LATE], first_of_two[MEC_ACTION, IS_LATE]) == (0, 1)


@pytest.mark.parametrize(("miss_penalty", "hurries"), [(0, False), (1e-4, False), (1, True)])
def test_the_suggested_speed_keeps_a_deadline_that_is_worth_it(miss_penalty, hurries):
    rows = first_rows(frugal(deadline_s=0.2, actions=["cpu_hz"], miss_penalty=miss_penalty))
    cheapest_share = (0.05 / (2 * 0.95 * 1e-27)) ** (1 / 3) / 1e9
    assert rows[LOCAL_ACTION, CPU_SHARE] == pytest.approx(0.1 / (0.85**2 * 0.2) if hurries else cheapest_share)


def test_the_suggested_speed_keeps_a_deadline_under_a_users_energy_rule():
    scenario = frugal(deadline_s=0.2, actions=["cpu_hz"], miss_penalty=1)
    rows = first_rows(scenario, rules={"compute_energy_j": lambda job: 2 * job.default})
    assert rows[LOCAL_ACTION, CPU_SHARE] == pytest.approx(0.1 / (0.85**2 * 0.2))


def test_a_result_that_would_be_lost_is_marked():
    scenario = frugal(deadline_s=9, rsu=SLOW_RSU | {"y_m": 0, "range_m": 52}, on_lost="fail")
    scenario["request_vehicles"][0] |= {"x_m": 150, "y_m": 0, "vx_mps": 30}
    scenario["radio"]["handover"] = False
    rows = first_rows(scenario)
    assert rows[[MEC_ACTION, LOCAL_ACTION], IS_LOST].tolist() == [1, 0]
    assert rows[:, WITH_RISK].argmax() == LOCAL_ACTION
