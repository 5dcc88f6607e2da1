"""The joint baseline `best-response`."""

import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offramp
from offramp.policies import best_response, load_policy
from offramp.policies.kept import keep_policy
from support import listed, subtask, task

FAST_LINK = {"rate_bps": 1e12, "channels": "unlimited"}
FAR_RSU = {"x_m": 100, "uplink": {"rate_bps": 1e3}}


def one_task_each(rvs, **more):
    return listed(rvs=rvs, tasks=[task(f"t{at}", f"rv-{at}") for at in range(len(rvs))], **more)


def played(scenario, policy="best-response"):
    return offramp.simulate(scenario, policy, tasks=True)


def kinds(scenario, policy="best-response"):
    return [one["subtasks"]["a"]["kind"] for one in played(scenario, policy)["tasks"].values()]


@pytest.mark.parametrize("actions", [[], ["tx_power_w", "cpu_hz", "fraction"]])
def test_a_lone_rv_does_what_tuned_does(actions):
    scenario = listed(svs=[70], actions=actions)
    assert played(scenario)["mean_cost"] == pytest.approx(played(scenario, "tuned")["mean_cost"])


def test_a_server_goes_to_the_rv_that_needs_it_though_that_is_listed_last():
    """The RSU takes 0.09 s for each. The first RV takes 0.1 s by itself, and the second 0.9 s."""
    rvs = [{"x_m": 50, "cpu_hz": 0.9e9}, {"x_m": 50, "cpu_hz": 0.1e9}]
    scenario = one_task_each(rvs, rsus=[{"x_m": 100, "cpu_hz": 1e9, "uplink": FAST_LINK}], delay_weight=1)
    assert kinds(scenario, "greedy") == ["mec", "mec"]
    assert kinds(scenario) == ["local", "mec"]


@pytest.mark.parametrize(("discipline", "offloaded"), [("shared", 2), ("fifo", 3)])
def test_a_link_gets_as_many_uploads_as_is_best_for_all(discipline, offloaded):
    """An upload takes 0.1 s, against 0.36 s locally. A third on a shared link would gain 0.06 s, and cost two 0.1 s."""
    rsu = {"x_m": 100, "cpu_hz": 1e12, "uplink": {"rate_bps": 24e6, "discipline": discipline}}
    scenario = one_task_each([{"x_m": 50, "cpu_hz": 0.25e9}] * 5, rsus=[rsu], delay_weight=1)
    assert kinds(scenario).count("mec") == offloaded


def test_no_more_are_sent_to_a_server_than_it_takes():
    rsu = {"x_m": 100, "cores": 2, "capacity": 2, "uplink": FAST_LINK}
    result = played(one_task_each([{"x_m": 50, "cpu_hz": 0.1e9}] * 4, rsus=[rsu]))
    assert result["failed"] == 0
    assert result["places"]["mec"] == 0.5


@pytest.mark.parametrize("most_rounds", [1, best_response.MOST_ROUNDS])
def test_an_sv_goes_to_the_rv_that_gains_most(most_rounds, monkeypatch):
    """In one round, the first RV is outbid after its turn."""
    monkeypatch.setattr(best_response, "MOST_ROUNDS", most_rounds)
    scenario = one_task_each([{"x_m": 50, "cpu_hz": 0.5e9}, {"x_m": 50, "cpu_hz": 0.1e9}], rsus=[FAR_RSU], svs=[60])
    assert kinds(scenario, "greedy") == ["sv", "local"]
    assert kinds(scenario) == ["local", "sv"]


def test_an_sv_goes_to_the_rv_with_more_of_its_task_left():
    tasks = [task("short", "rv-0"), task("long", "rv-1", subtask(), subtask("b", after=["a"]))]
    scenario = listed(rsus=[FAR_RSU], rvs=[{"x_m": 50, "cpu_hz": 0.1e9}] * 2, svs=[60], tasks=tasks)
    assert kinds(scenario) == ["local", "sv"]


def test_splits_allow_for_each_other():
    """An upload takes 0.1 s, and as much again twice for each of five others. The whole takes 0.36 s locally."""
    rsu = {"x_m": 100, "cpu_hz": 1e12, "uplink": {"rate_bps": 24e6}}
    rvs = [{"x_m": 50, "cpu_hz": 0.25e9}] * 6
    scenario = one_task_each(rvs, rsus=[rsu], delay_weight=1, actions=["fraction"])
    result = played(scenario)
    fraction = 0.36 / (0.36 + 1.1)
    assert [one["delay_s"] for one in result["tasks"].values()] == pytest.approx([0.36 * (1 - fraction)] * 6, rel=1e-3)
    assert result["mean_cost"] < played(scenario, "tuned")["mean_cost"]


@settings(max_examples=15)
@given(
    seed=st.integers(0, 1000),
    execution=st.sampled_from(["serial", "parallel", "immediate"]),
    discipline=st.sampled_from(["fifo", "shared", "reserved"]),
    actions=st.lists(st.sampled_from(["tx_power_w", "cpu_hz", "link_share", "fraction"]), unique=True),
)
def test_no_sv_is_given_twice_and_the_real_loads_are_left_alone(seed, execution, discipline, actions):
    @offramp.joint
    def checked(decisions):
        loads = decisions[0]._open().tables()[1].resources
        before = loads.tolist()
        choices = best_response.best_responses(decisions)
        assert loads.tolist() == before
        svs = [choice.place.server for choice in choices if choice.place.kind == "sv"]
        assert len(svs) == len(set(svs))
        return choices

    scenario = {
        "slots": 1,
        "execution": execution,
        "decide_every_s": 0.05,
        "actions": actions,
        "road": {"length_m": 300},
        "rsus": {"count": 2, "discipline": discipline, "uplink": {"discipline": discipline}},
        "cloud": {"channels": 1},
        "request_vehicles": {"count": 5},
        "service_vehicles": {"count": 2},
        "tasks": {"subtasks": 3, "data": "flows"},
    }
    assert offramp.simulate(scenario, checked, seed=seed)["finished"] == 5


def test_it_beats_the_plain_policies_in_the_papers_setting():
    scenario = {"tasks": {"release_jitter_s": 0}}
    costs = {name: offramp.simulate(scenario, name, 3)["mean_cost"] for name in ("best-response", "priced", "greedy")}
    assert costs["best-response"] < costs["priced"] < costs["greedy"]


@pytest.mark.parametrize("actions", [[], ["tx_power_w", "cpu_hz", "fraction"]])
def test_the_bs_chooses_as_the_model_does(actions):
    scenario = one_task_each([50, 55, 60, 65, 70], svs=[60], actions=actions)
    in_the_bs = offramp.simulate(scenario, "best-response", engine="protocol")
    assert in_the_bs["mean_cost"] == pytest.approx(played(scenario)["mean_cost"])


def test_other_processes_get_the_same_policy(tmp_path):
    policy = load_policy("best-response")
    for copy in (pickle.loads(pickle.dumps(policy)), load_policy(keep_policy(policy, tmp_path))):
        assert copy.is_joint
        assert copy.fingerprint == policy.fingerprint


def test_it_needs_decisions_that_coincide():
    with pytest.raises(offramp.InputError, match="policy `best-response` is joint"):
        offramp.simulate(None, "best-response")
