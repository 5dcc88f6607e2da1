from random import Random

from hypothesis import strategies as st

import offramp
from offramp.model.action import ACTION_KEYS
from offramp.model.radio import RADIO_MODELS

DISCIPLINES = ("fifo", "priority", "deadline", "shared")


def drawn_scenarios(most_rvs=6, most_svs=4):
    """Small roads, from idle to overloaded."""
    keys = st.fixed_dictionaries
    return keys(
        {
            "execution": st.sampled_from(["serial", "parallel"]),
            "delay_weight": st.floats(0, 1),
            "slot_s": st.sampled_from([0.25, 2.0]),
            "slots": st.integers(1, 3),
            "road": keys({"length_m": st.sampled_from([100, 400, 3000])}),
            "rsus": keys({"count": st.integers(1, 4)}),
            "request_vehicles": keys({"count": st.integers(1, most_rvs)}),
            "service_vehicles": keys({"count": st.integers(0, most_svs)}),
            "tasks": keys(
                {
                    "subtasks": st.sampled_from([1, [2, 6], [8, 14]]),
                    "edge_probability": st.floats(0, 1),
                    "release_jitter_s": st.sampled_from([0, 0.05, 3]),
                }
            ),
        }
    )


def wider_scenarios(most_svs=3):
    return st.integers(0, 10**9).map(lambda seed: wider_scenario(Random(seed), most_svs))


def wider_scenario(random, most_svs=3):
    """Listed members and tasks, with every key of the wider model. Sizes are uneven, so that nothing ties by chance."""

    def some(most, least=1):
        return range(random.randint(least, most))

    def size(most):
        return random.choice([0, 1, 1]) * random.uniform(0, most)

    def member(name):
        computer = {"cores": random.choice([1, 1, 2, 3]), "discipline": random.choice(DISCIPLINES)}
        return {"id": name, "x_m": random.uniform(0, 300), "cpu_hz": random.uniform(1e9, 4e9), **computer}

    def vehicles(prefix, most, least):
        return [member(f"{prefix}-{at}") | {"vx_mps": random.uniform(-40, 40)} for at in some(most, least)]

    def subtask(at):
        before = [f"s{other}" for other in range(at) if random.random() < 0.5]
        after = random.choice([before, {name: size(3e5) for name in before}])
        sizes = {"input_bytes": size(3e5), "output_bytes": size(3e5), "cycles": random.uniform(1e6, 4e8)}
        return {"id": f"s{at}", "after": after, **sizes}

    def task(at):
        times = {"release_s": random.uniform(0, 1), "deadline_s": random.uniform(0.1, 2)}
        own = {"vehicle": random.choice(rvs)["id"], "priority": random.randint(0, 2)}
        return {"id": f"t{at}", **own, **times, "subtasks": list(map(subtask, some(6)))}

    rvs, cloud = vehicles("rv", 3, 1), {key: value for key, value in member("").items() if key not in ("id", "x_m")}
    return {
        "execution": random.choice(["serial", "parallel", "concurrent"]),
        "miss_penalty": random.choice([0, 1]),
        "radio": {"model": random.choice(RADIO_MODELS), "coherence_s": 0.2},
        "backhaul": {"reach": random.randint(0, 2), "rate_bps": 2e8},
        "rsus": [member(f"rsu-{at}") for at in some(4)],
        "request_vehicles": rvs,
        "service_vehicles": vehicles("sv", most_svs, 0),
        "tasks": list(map(task, some(8))),
    } | random.choice([{}, {"cloud": cloud | {"latency_s": random.choice([0.03, 0.9])}}])


def study_scenarios(most_svs=3, *, background=True):
    return st.integers(0, 10**9).map(lambda seed: study_scenario(Random(seed), most_svs, background=background))


def study_scenario(random, most_svs=3, *, background=True):
    """A wider scenario in which links queue, RSUs have a range and tasks fail. Each such key is in only some."""
    scenario = wider_scenario(random, most_svs)

    def sometimes(**keys):
        return {key: value for key, value in keys.items() if random.random() < 0.5}

    def channels():
        return random.choice([1, 1, 2, "unlimited"])

    def link():
        discipline = random.choice([*DISCIPLINES, "reserved"])
        return sometimes(channels=channels(), rate_bps=random.uniform(2e6, 6e7)) | {"discipline": discipline}

    def load():
        cycles = random.uniform(1e7, 1e8)
        return {"rate_hz": random.uniform(1, 7), "cycles": random.choice([cycles, {"exponential": cycles}])}

    cloud = [scenario["cloud"]] if "cloud" in scenario else []
    servers = [*scenario["rsus"], *scenario["service_vehicles"], *cloud]
    has_ranges, has_capacities, has_background, has_drops = (random.random() < 0.6 for _ in range(4))
    for member in (*scenario["request_vehicles"], *servers):
        member |= sometimes(attributes={"price": random.uniform(0, 3)})
        member |= sometimes(capacity=random.randint(1, 4)) if has_capacities else {}
        member["discipline"] = random.choice([member["discipline"]] * 4 + ["reserved"])
    for server in servers:
        server |= sometimes(background=load()) if background and has_background else {}
    for rsu in scenario["rsus"]:
        rsu |= sometimes(uplink=link(), downlink=link())
        rsu |= {"range_m": random.uniform(30, 160)} if has_ranges else {}
    for wire in (scenario["backhaul"], *cloud):
        wire |= sometimes(channels=channels(), rate_bps=random.uniform(5e6, 5e7))
    for task in scenario["tasks"]:
        task |= sometimes(attributes={"value": random.uniform(0, 3)})
        task |= sometimes(on_deadline="drop") if has_drops else {}
    for vehicle in scenario["request_vehicles"]:
        vehicle["vx_mps"] *= random.choice([1, 5])  # So fast that it often leaves a cell in the middle of a task.

    scenario["radio"] |= sometimes(access="any", handover=False, v2v_rate_bps=random.uniform(2e6, 6e7))
    scenario["radio"] |= random.choice([{}, {}, {"fading": "rician", "rician_k": random.uniform(0, 10)}])
    scenario |= sometimes(execution="immediate", on_lost="fail", failure_penalty=random.uniform(0, 2))
    return scenario | random.choice([{}, {}, {"decide_every_s": random.uniform(0.01, 0.2)}])


def with_actions(scenario, random):
    """The scenario with some or all `actions`, and with more computers and uplinks that are `reserved`."""
    actions = [key for key in ACTION_KEYS if random.random() < 0.8] or ["fraction"]
    cloud = [scenario["cloud"]] if "cloud" in scenario else []
    for member in (*scenario["rsus"], *scenario["request_vehicles"], *scenario["service_vehicles"], *cloud):
        member["discipline"] = random.choice([member["discipline"], "reserved"])
    for rsu in scenario["rsus"]:
        if random.random() < 0.5:
            rsu["uplink"] = rsu.get("uplink", {}) | {"discipline": "reserved"}
    if "tx_power_w" in actions:  # A stated rate would not follow the power.
        scenario["radio"].pop("v2v_rate_bps", None)
        for rsu in scenario["rsus"]:
            for link in ("uplink", "downlink"):
                rsu.get(link, {}).pop("rate_bps", None)
    return scenario | {"actions": actions}


def any_action(decision):
    """A policy that picks a place and every allowed value by chance, and the same in every engine."""
    random = Random(decision.random)
    place = random.choice(decision.places)
    mosts = {"tx_power_w": decision.vehicle.tx_power_w, "cpu_hz": place.cpu_hz, "link_share": 1, "fraction": 1}
    mosts = {name: most for name, most in mosts.items() if name in decision.actions}
    if {"cpu_hz", "fraction"} <= mosts.keys():
        mosts["local_cpu_hz"] = decision.vehicle.cpu_hz
    values = {name: most * random.uniform(0.15, 1) for name, most in mosts.items() if random.random() < 0.8}
    return offramp.Action(place, **values)


@offramp.joint
def any_actions(decisions):
    return list(map(any_action, decisions))
