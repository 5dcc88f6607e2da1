from random import Random

from hypothesis import strategies as st

from offramp.model.radio import RADIO_MODELS
from offramp.model.resource import DISCIPLINES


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
