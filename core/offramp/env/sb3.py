"""The vector environment as Stable-Baselines3 needs it. Nothing else in offramp imports this module."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from offramp.env.config import Scenarios
from offramp.env.vector import VectorEnv
from offramp.errors import InputError

try:
    from stable_baselines3.common.vec_env import VecEnv
except ModuleNotFoundError as error:
    raise ImportError(f"offramp.env.sb3 needs {error.name}; run `pip install sb3-contrib`") from None


class Sb3VecEnv(VecEnv):
    """Wraps a vector environment. It takes `vector_env`'s arguments but for `autoreset_mode`."""

    def __init__(self, count: int, scenario: Scenarios = None, **options: Any) -> None:
        self._envs = VectorEnv(count, scenario, autoreset_mode=AutoresetMode.SAME_STEP, **options)
        if isinstance(self._envs.single_action_space, spaces.Dict):
            raise InputError('Stable-Baselines3 takes no dictionary as an action; give `action="box"` or `"discrete"`')
        self.share_names = self._envs.share_names
        super().__init__(self._envs.num_envs, self._envs.single_observation_space, self._envs.single_action_space)

    def reset(self) -> Any:
        episodes = [options.get("episode") for options in self._options]
        inputs, _ = self._envs.reset(seed=self._seeds, options={"episode": episodes})
        self._reset_seeds()
        self._reset_options()
        return inputs

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        inputs, rewards, terminated, truncated, stacked = self._envs.step(self._actions)
        by_env = zip(stacked["was_closed"].tolist(), stacked["failed"].tolist(), strict=True)
        infos = [{"was_closed": closed, "failed": failed, "TimeLimit.truncated": False} for closed, failed in by_env]
        is_done = terminated | truncated
        for env in is_done.nonzero()[0].tolist():
            infos[env] |= {
                "terminal_observation": stacked["final_obs"][env],
                "TimeLimit.truncated": not terminated[env],
            }
        for env, summary in self._envs.summaries.items():
            infos[env]["summary"] = summary
        return inputs, rewards.astype(np.float32), is_done, infos

    def close(self) -> None:
        self._envs.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._envs, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise InputError(f"`{attr_name}` cannot be set: these environments share their options")

    def env_method(self, method_name: str, *_: Any, indices: Any = None, **__: Any) -> list[Any]:
        if method_name != "action_masks":
            raise AttributeError(f"these environments have no method `{method_name}`, only `action_masks`")
        masks = self._envs.action_masks()
        return [masks[env] for env in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
