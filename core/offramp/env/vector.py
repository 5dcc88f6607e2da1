"""The Gymnasium vector environment. It plays as a `SyncVectorEnv` of `gym_env` would, with all episodes in one pool."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from offramp.env.config import MOST_EMPTY_EPISODES, EnvConfig, Scenarios, choose_option, no_decision_error, step_limit
from offramp.env.episode_queue import EpisodeQueue
from offramp.env.observers import LARGEST_INPUT
from offramp.env.overview import COLUMNS, overview_rows
from offramp.env.pool import Earnings, OpenDecision, Pool
from offramp.errors import InputError
from offramp.model.episode import NOBODY
from offramp.model.failures import FAILURES
from offramp.model.observation import Inputs
from offramp.policies.policy import Indices
from offramp.policies.shares import Shares

Flags = NDArray[np.bool_]
Infos = dict[str, Any]

MAX_ENVIRONMENTS = 4096
MAX_SUBTASKS = 10_000_000
_MODES = {mode.value: mode for mode in (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP)}


class Turns(NamedTuple):
    """Who decides now, by environment: the RV, its nearest RSU, and the time. Between episodes, -1, -1 and 0."""

    rv: Indices
    rsu: Indices
    time_s: NDArray[np.float64]


class Payments(NamedTuple):
    """A step's rewards, result by result. `rsu` was the RV's nearest when it placed the subtask.

    `failure` is empty unless its task's failure cut it short. Then the last one's `subtasks` also counts those that
    were never decided, so that each subtask is paid for once.
    """

    env: Indices
    rv: Indices
    rsu: Indices
    reward: NDArray[np.float64]
    ends_task: Flags
    failure: NDArray[np.str_]
    subtasks: Indices


_FAILURES = np.array(FAILURES)
_NO_PAYMENTS = Payments(
    np.arange(0), np.arange(0), np.arange(0), np.zeros(0), np.zeros(0, bool), _FAILURES[:0], np.arange(0)
)


class VectorEnv(gymnasium.vector.VectorEnv[Any, Any, Any]):
    """Many environments, whose episodes are played together.

    `summaries` has, by environment, those of the episodes that ended in the last step. What only some learners need
    comes from methods, not in `infos`, so that the others do not pay for it.

    It takes the keywords of `gymnasium.make`, as `make_vec` passes them on. It has no checker to disable.
    """

    def __init__(
        self,
        num_envs: int,
        scenario: Scenarios = None,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        disable_env_checker: bool | None = None,
        render_mode: None = None,
        **options: Any,
    ) -> None:
        if not isinstance(num_envs, int | np.integer) or not 0 < num_envs <= MAX_ENVIRONMENTS:
            raise InputError(f"`count` must be a whole number from 1 to {MAX_ENVIRONMENTS:,}; got {num_envs!r:.80}")
        mode = choose_option("autoreset_mode", getattr(autoreset_mode, "value", autoreset_mode), _MODES)
        self.num_envs = int(num_envs)
        self.metadata = {"autoreset_mode": mode, "render_modes": []}
        self._most_steps = step_limit(max_episode_steps)
        self._steps = np.zeros(self.num_envs, np.int64)
        config = EnvConfig(scenario, **options)
        self._config = config
        self._observer = config.observer
        subtasks = max((world.most_subtasks for world in config.worlds), default=0)
        if subtasks * num_envs > MAX_SUBTASKS:
            raise InputError(
                f"{num_envs} episodes of up to {subtasks:,} subtasks pass the limit of {MAX_SUBTASKS:,} in memory; "
                "lower `count` or `slots`"
            )
        self.single_observation_space = config.observer.space()
        self.single_action_space = config.action_form.space()
        self.share_names = config.action_form.share_names
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.summaries: dict[int, dict[str, Any]] = {}
        self._envs = np.arange(num_envs)
        self._masks = np.zeros((num_envs, config.actions), bool)
        self._queue = EpisodeQueue(config, self.num_envs)
        self._resets_at_once = mode is AutoresetMode.SAME_STEP
        self._awaits_reset = np.zeros(num_envs, bool)
        self._cut_short = np.arange(0)
        self._pool: Pool | None = None
        self._earned: Earnings | None = None

    def action_masks(self) -> Flags:
        """Return which actions are open in each environment.

        One that is about to reset ignores its action. It has `local` open, so that no row is empty.
        """
        return self._masks.copy()

    def turns(self) -> Turns:
        """Return who decides now.

        RVs and RSUs count from 0 in the scenario's order, so an RV is its row in `state()`.
        """
        rv = np.full(self.num_envs, NOBODY)
        rsu = np.full(self.num_envs, NOBODY)
        time_s = np.zeros(self.num_envs)
        if self._pool:
            envs = self._pool.under_way()
            seats = self._pool.seats.table[envs]
            rv[envs] = seats["rv"]
            rsu[envs] = seats["rsu"]
            time_s[envs] = seats["now_s"]
        return Turns(rv, rsu, time_s)

    def payments(self) -> Payments:
        """Return the last step's rewards, result by result. An environment's payments sum to its reward."""
        if not self._earned:
            return _NO_PAYMENTS
        attempts = self._earned.attempts
        paid = attempts["is_first"].nonzero()[0]
        return Payments(
            env=attempts["episode"][paid],
            rv=attempts["vehicle"][paid],
            rsu=attempts["rsu"][paid],
            reward=self._earned.rewards[paid],
            ends_task=attempts["ends_task"][paid],
            failure=_FAILURES[attempts["failure"][paid]],
            subtasks=attempts["subtask_count"][paid],
        )

    def decisions(self) -> list[OpenDecision | None]:
        """Return each environment's `decision()`, or None for one that waits to reset."""
        decisions: list[OpenDecision | None] = [None] * self.num_envs
        if self._pool:
            for env in self._pool.under_way().tolist():
                decisions[env] = self._pool.decision(env)
        return decisions

    def state(self) -> NDArray[np.float32]:
        """Return each environment's whole system, as [environments, rows, 13].

        With a family, there are as many rows as the largest present episode needs.
        """
        present = self._pool.seats.drawn if self._pool else []
        worlds = self._config.worlds or [drawn.world for drawn in present]
        rows = max((overview_rows(world.resolved) for world in worlds), default=0)
        out = np.zeros((self.num_envs, rows, len(COLUMNS)), np.float32)
        if self._pool:
            self._pool.write_overviews(self._pool.under_way(), out)
        return out.clip(-LARGEST_INPUT, LARGEST_INPUT, out)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Infos]:
        """Begin an episode in every environment.

        One seed gives the environments that seed, the next, and so on. `episode` is one number, or one for each.
        """
        options = options or {}
        if "reset_mask" in options:
            raise InputError("`reset_mask` is not supported: environments reset themselves, or all together")
        seeds = self._for_each("seed", seed)
        episodes = self._for_each("episode", options.get("episode"))
        if isinstance(seed, int | np.integer):
            super().reset(seed=seeds[0])
            seeds = [own + env for env, own in enumerate(seeds)]
        self._queue.go_to(seeds, episodes)
        self._pool = None  # Its memory is free before the new episodes are drawn.
        self.summaries = {}
        self._earned = None
        inputs = self._observer.zeros(self.num_envs)
        self._awaits_reset = np.zeros(self.num_envs, bool)
        self._cut_short = np.arange(0)
        pool = Pool(self._config, [self._queue.take(env) for env in range(self.num_envs)])
        self._begin(pool, self._envs, inputs)
        self._pool = pool
        return self._observer.observation(inputs), self._note_masks(inputs)

    def step(self, actions: Any) -> tuple[Any, NDArray[np.float64], Flags, Flags, Infos]:
        pool = self._pool
        if not pool:
            raise InputError("no episode is under way; call reset()")
        actions, shares = self._config.action_form.read_batch(actions, self._masks)
        was_closed = ~(self._masks[self._envs, actions] | self._awaits_reset)
        actions = np.where(was_closed, self._observer.local_action, actions)
        inputs = self._observer.zeros(self.num_envs)

        self._end_truncated(pool)
        rewards, failed, terminated = self._step_episodes(pool, actions, shares, inputs)
        self._steps += 1
        truncated = (self._steps >= self._most_steps) & ~self._awaits_reset
        self._cut_short = (truncated & ~terminated).nonzero()[0]
        is_done = terminated | truncated
        final_infos = self._final_infos(is_done, inputs, was_closed, failed)

        if self._resets_at_once:
            self._end_truncated(pool)
            resets_now = is_done
        else:
            resets_now = self._awaits_reset
            self._awaits_reset = is_done
        if resets_now.any():
            envs = resets_now.nonzero()[0]
            self._seat_next_episodes(pool, envs)
            self._begin(pool, envs, inputs)

        infos = self._note_masks(inputs)
        infos["was_closed"] = was_closed
        infos["_was_closed"] = np.ones(self.num_envs, bool)
        infos["failed"] = failed
        infos["_failed"] = np.ones(self.num_envs, bool)
        return self._observer.observation(inputs), rewards, terminated, truncated, infos | final_infos

    def _step_episodes(
        self, pool: Pool, actions: Indices, shares: Shares, inputs: Inputs
    ) -> tuple[NDArray[np.float64], Indices, Flags]:
        """Carry out open actions, and write the next decisions into `inputs`.

        Return the rewards, the numbers of tasks that failed, and who has ended.
        """
        envs = pool.under_way()
        own_shares = {name: values[envs] for name, values in shares.items()}
        self._earned = pool.step(envs, actions[envs], own_shares, inputs)
        ended = envs[pool.deciding[envs] == NOBODY]
        self.summaries = {env: pool.summary(env) for env in ended.tolist()}
        terminated = np.zeros(self.num_envs, bool)
        terminated[ended] = True
        return self._earned.seat_rewards, self._earned.seat_failures, terminated

    def _end_truncated(self, pool: Pool) -> None:
        """Drop the truncated episodes. They stay until their reset, so that `state()` goes with the last inputs."""
        if len(self._cut_short):
            pool.cut_short(self._cut_short)
            self._cut_short = np.arange(0)

    def _for_each(self, what: str, given: Any) -> list[Any]:
        """Return a number or None for each environment, given one for all or a list."""
        values = [given] * self.num_envs if np.ndim(given) == 0 else list(given)
        are_whole = all(one is None or (isinstance(one, int | np.integer) and int(one) >= 0) for one in values)
        if len(values) != self.num_envs or not are_whole:
            raise InputError(f"`{what}` must be a whole number from 0, or {self.num_envs} of them; got {given!r:.80}")
        return [None if one is None else int(one) for one in values]

    def _seat_next_episodes(self, pool: Pool, envs: Indices) -> None:
        for env in envs.tolist():
            pool.put(env, *self._queue.take(env))

    def _begin(self, pool: Pool, envs: Indices, inputs: Inputs) -> None:
        """Begin these environments' episodes, and write their first decisions into `inputs`.

        One that ends with no decision for the agent is passed over.
        """
        self._steps[envs] = 0
        for _ in range(MOST_EMPTY_EPISODES):
            pool.begin(envs, inputs)
            envs = envs[pool.deciding[envs] == NOBODY]
            if not len(envs):
                return
            self._seat_next_episodes(pool, envs)
        raise no_decision_error()

    def _note_masks(self, inputs: Inputs) -> Infos:
        """Keep the new inputs' masks for the next step, and return them as infos."""
        self._masks = inputs["mask"] > 0
        self._masks[:, self._observer.local_action] |= self._awaits_reset
        return {"action_mask": self._masks.astype(np.int8), "_action_mask": np.ones(self.num_envs, bool)}

    def _final_infos(self, is_done: Flags, inputs: Inputs, was_closed: Flags, failed: Indices) -> Infos:
        """Return the infos of the episodes that have just ended or been truncated, before any is reset."""
        infos: Infos = {}
        for env, summary in self.summaries.items():
            self._add_info(infos, {"summary": summary}, env)
        if not (self._resets_at_once and is_done.any()):
            return infos
        last_masks = inputs["mask"].astype(np.int8) * is_done[:, None]
        final_info = infos | {"action_mask": last_masks, "_action_mask": is_done.copy()}
        final_info |= {"was_closed": was_closed & is_done, "_was_closed": is_done.copy()}
        final_info |= {"failed": failed * is_done, "_failed": is_done.copy()}
        infos |= {"final_info": final_info, "_final_info": is_done.copy()}
        for env in is_done.nonzero()[0].tolist():
            last_inputs = {name: rows[env].copy() for name, rows in inputs.items()}
            self._add_info(infos, {"final_obs": self._observer.observation(last_inputs)}, env)
        return infos
