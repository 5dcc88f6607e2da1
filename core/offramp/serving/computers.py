"""A stage queue for loaded models, on threads of its own."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

from offramp.pipelines import Tensors
from offramp.runtime.loop_clock import LoopClock
from offramp.runtime.stage_queue import Run, StageEnd, StageQueue
from offramp.runtime.stage_times import StageKey, size_class
from offramp.serving.loading import LoadedModel
from offramp.serving.quick_stages import QuickOrThreads


@contextlib.asynccontextmanager
async def computer_for(models: Mapping[str, LoadedModel], cores: int) -> AsyncIterator[StageQueue]:
    """Yield a queue for the models' stages, which has timed each on its model's sample."""

    def run_stage(key: StageKey, tensors: Tensors, options: Any) -> Tensors:
        return models[key.model].run(key.stage, tensors, options)

    steady = {name for name, model in models.items() if model.is_steady}
    queue = StageQueue(LoopClock(), QuickOrThreads(run_stage, cores, steady), cores)
    try:
        for name, model in models.items():
            await _time_sample(queue, name, model)
        yield queue
    finally:
        queue.cancel_all()


async def _time_sample(queue: StageQueue, name: str, model: LoadedModel) -> None:
    if model.sample is None:
        return
    tensors = dict(model.sample)
    for stage in model.spec.stages:
        key = StageKey(name, stage.id, size_class(model.sample))
        inputs = {one: tensors[one] for one in stage.inputs}
        ended = asyncio.Future[StageEnd]()
        queue.submit(Run(key, inputs), ended.set_result)
        outputs = await asyncio.shield(ended)
        if isinstance(outputs, Exception):
            return
        queue.keep_sample(key, inputs)
        tensors |= outputs
