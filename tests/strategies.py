from hypothesis import strategies as st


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
