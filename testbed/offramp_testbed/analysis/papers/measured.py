"""The results of the paper's sweeps, arranged for its figures and claims."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from offramp.cell.actions import reward_of
from offramp_testbed.analysis.sweep import tidy_rows
from offramp_testbed.play.sweeps.grid import Case
from offramp_testbed.play.sweeps.jobs import CellJob, Keys, TrainJob
from offramp_testbed.play.sweeps.papers import UNTRAINED
from offramp_testbed.play.sweeps.store import Store

_SETTLED_SHARE = 0.25
_NEAR_FINAL = 0.02


class Measured:
    """Each study's `rows` of results, and its `curves`, which have a row for each validation.

    A row's `value` is that of the varied key. `points` has those of a study's values that are feasible.
    """

    def __init__(self, studies: Mapping[str, Sequence[Case[Any]]], store: Store) -> None:
        self.rows: dict[str, list[Keys]] = {study: [] for study in studies}
        self.curves: dict[str, list[Keys]] = {study: [] for study in studies}
        self.points: dict[str, dict[str, None]] = {study: {} for study in studies}
        for study, cases in studies.items():
            for case in cases:
                value = next(iter(case.point.values()), "")
                result = store.result(case.job) or {}
                if result.get("feasible", True):
                    self.points[study][value] = None
                if isinstance(case.job, CellJob):
                    self._add_cell(study, {"value": value, "seed": case.job.seed}, result)
                else:
                    self._add_road(study, value, case, result, store)

    def _add_road(self, study: str, value: str, case: Case[Any], result: Keys, store: Store) -> None:
        if result:
            papers = {key: result[key] for key in ("paper_delay_s", "paper_cost")}
            self.rows[study] += [{"value": value} | row | papers for row in tidy_rows([case], store)]
        trained = store.result(case.job.policy) if isinstance(case.job.policy, TrainJob) else None
        if trained:
            for validation in trained["validations"]:
                figures = {key: validation[key] for key in ("updates", "decisions", "mean_reward", "mean_cost")}
                self.curves[study].append({"value": value, "policy": case.policy, "seed": case.job.seed} | figures)

    def _add_cell(self, study: str, names: Keys, result: Keys) -> None:
        """Add a cell's rows, unless it is infeasible. Its curves count rounds as `updates`."""
        if "schedulers" not in result:
            return
        for policy, figures in (result["schedulers"] | {UNTRAINED["spbddpg"]: result["untrained"]}).items():
            self.rows[study].append(names | {"policy": policy} | figures)
        for policy, rounds in result["rounds"].items():
            for one in ({"round": 0} | result["untrained"], *rounds):
                earned = reward_of(one["energy_j"], result["schedulers"]["minimum"]["energy_j"])
                curve = {"updates": one["round"], "mean_reward": earned, "energy_j": one["energy_j"]}
                self.curves[study].append(names | {"policy": policy} | curve)


class OneSeed:
    """What one repetition measured. A result that is missing, because its job failed, raises LookupError.

    The learner named `untrained` is shown as it would be had it learnt nothing.
    """

    def __init__(self, measured: Measured, seed: int, untrained: str | None = None) -> None:
        self._measured = measured
        self._seed = seed
        self._untrained = untrained

    def _own(self, rows: list[Keys], policy: str) -> list[Keys]:
        return [row for row in rows if (row["policy"], row["seed"]) == (policy, self._seed)]

    def _by_value(self, study: str, policy: str, column: str) -> dict[str, float]:
        rows = self._own(self._measured.rows[study], UNTRAINED[policy] if policy == self._untrained else policy)
        return {row["value"]: float(row[column]) for row in rows}

    def along(self, study: str, policy: str, column: str) -> list[float]:
        """Return the figure at each point of the study. Every point must have its result."""
        by_value = self._by_value(study, policy, column)
        if not by_value:
            raise LookupError(policy)
        return [by_value[value] for value in self._measured.points[study]]

    def at(self, study: str, policy: str, column: str, value: str) -> float:
        return self._by_value(study, policy, column)[value]

    def _curve(self, study: str, policy: str, value: str) -> list[Keys]:
        curve = [row for row in self._own(self._measured.curves[study], policy) if row["value"] == value]
        if not curve:
            raise LookupError(policy)
        if policy == self._untrained:
            return [row | {"mean_reward": curve[0]["mean_reward"]} for row in curve]
        return curve

    def final_reward(self, policy: str, study: str = "ablations", value: str = "") -> float:
        """Return the mean reward over the last quarter of the training."""
        curve = self._curve(study, policy, value)
        last = [row for row in curve if row["updates"] > (1 - _SETTLED_SHARE) * curve[-1]["updates"]]
        return statistics.fmean(row["mean_reward"] for row in last)

    def updates_to_converge(self, policy: str, study: str = "ablations", value: str = "") -> float:
        """Return the updates until the reward is first within 2% of its final level."""
        final = self.final_reward(policy, study, value)
        curve = self._curve(study, policy, value)[1:]
        return float(next(row["updates"] for row in curve if row["mean_reward"] >= final - _NEAR_FINAL * abs(final)))
