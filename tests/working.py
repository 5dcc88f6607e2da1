"""Pipelines that really run, on the virtual clock."""

from collections import Counter

import numpy as np

from offramp.errors import InputError
from offramp.model.episode import NOBODY
from offramp.model.resource import Load
from offramp.pipelines.pipeline import load_pipeline
from offramp.pipelines.running import LoadedPipeline
from offramp.protocol.briefing import MOST_SUBMITTED_TASKS, ShardWorld, brief
from offramp.runtime.server.real_work import RealWork
from offramp.wire.v1.base_station_pb2 import Submission, TaskRecord
from offramp_vehicle.intake import Intake, IntakeEpisode, UserTask
from offramp_vehicle.pipeline_vehicle import PipelineVehicle
from offramp_vehicle.submissions import check_inputs, stages_of
from support import listed
from virtual_clock import VirtualTestbed


def scenario_of(folder, **keys):
    scenario = listed(
        [100, 300], [50, 280], [{"x_m": 60, "energy_budget_j": 99}], cloud={}, backhaul={"reach": 1}, slots=6
    )
    return scenario | {"tasks": {"pipeline": str(folder), "deadline_s": 9}} | keys


class Working(VirtualTestbed):
    """Stages run in ONNX Runtime, and take `run_s` on the virtual clock."""

    def __init__(self, folder, scenario, *arguments, run_s=0.0, **options):
        self._pipeline, self._run_s, self._runs, self.ran_at = load_pipeline(folder), run_s, [], Counter()
        self.pipelines, self.loaded = {self._pipeline.fingerprint: self._pipeline}, LoadedPipeline(self._pipeline)
        super().__init__(scenario, *arguments, **options)
        self.members["stages"], self._wake_order["stages"], self._due["stages"] = self, -1, (np.inf, 0)

    def shard_world(self, kind, shard=0, shards=1):
        briefing = brief(self.world, 0, self.live.episode, kind, shard, shards)
        briefing.time_scale = 1
        briefing.settled_tasks.extend(self.ledger.settled)
        return ShardWorld(briefing, MOST_SUBMITTED_TASKS if kind == "rv" else 0)

    def run_task(self, inputs, **keys):
        """Return the answer to a user's task on rv-0, and what has been filed of it."""
        self.play(max(self.now_s, 0), past_the_end=True)
        self.now_s = max(self.now_s, 0)
        rv = self.members["rv-0"]
        filed, answers = [], []

        def file(filing, on_receipt):
            filed.append(filing)
            if on_receipt:
                on_receipt(self.now_s)

        self._intake = Intake(0, file, lambda: self.now_s, self._arm)
        self._intake.begin_episode(IntakeEpisode(rv._world, {"rv-0": rv._rv}, {"rv-0": rv}))
        check_inputs(self._pipeline, inputs)
        stages = stages_of(self._pipeline, inputs)
        submission = Submission(sender="rv-0", task=f"job{len(self.sent)}", deadline_s=9, subtasks=stages)
        submission.MergeFrom(Submission(**keys))
        self._intake.add(UserTask(submission, self.now_s, answers.append, self._pipeline, inputs))
        self.play(self.now_s + 1.5, past_the_end=True)
        return answers[0], filed[-1].task

    def deliver(self, message):
        if isinstance(message, TaskRecord) and message.task.startswith("job"):
            self._intake.take_record(message)
            return []
        return super().deliver(message)

    def new_members(self, kind, world):
        members, pipeline = super().new_members(kind, world), self._pipeline
        executor = self.new_executor(kind)
        if kind == "rv":
            for rv in members.values():
                rv._decider.real = executor
            shared = executor, {NOBODY: pipeline}, {pipeline.fingerprint: pipeline.sample()}
            return {name: PipelineVehicle(rv._decider, rv, *shared) for name, rv in members.items()}
        for server in members.values() if kind != "bs" else ():
            server.add(RealWork(server, executor))
        return members

    def new_executor(self, kind):
        """Return a process's executor. This one has a core for every run."""
        return self

    def submit(self, run, on_end):
        self.ran_at[run.member] += 1
        self._runs.append((self.now_s + self._run_s, run, on_end))
        self._arm("stages")

    def cancel(self, run):
        self._runs = [one for one in self._runs if one[1] is not run]

    def load(self):
        return Load(jobs=len(self._runs))

    def wait_s(self):
        return 0.0

    def outputs_of(self, run):
        try:
            return self.loaded.run(run.stage, run.tensors)
        except InputError as error:
            return error

    @property
    def due_s(self):
        return self._runs[0][0] if self._runs else np.inf

    def wake(self, _):
        _, run, ran = self._runs.pop(0)
        ran(self.outputs_of(run))
        self._arm(run.member)
        return []

    def outputs(self):
        return Counter(TaskRecord.Output.Name(record.output) for record in self.messages(TaskRecord))
