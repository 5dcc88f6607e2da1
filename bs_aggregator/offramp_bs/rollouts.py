"""The BS's side of a rollout: it checks a policy, puts it on record, and hands it to the RV shards."""

import asyncio
import contextlib
import hashlib
import logging
from collections.abc import AsyncIterator

import grpc
from google.protobuf.empty_pb2 import Empty

from offramp.errors import InputError, RunError
from offramp.files import replace_file
from offramp.model.episode import released_tasks
from offramp.model.plain_policies import PLAIN_POLICIES
from offramp.net.admitting import Admitter
from offramp.net.transport import PART_BYTES, Context
from offramp.policies import check_script, shipped_policies
from offramp.policies.mix import check_share, share_of
from offramp.protocol.rollouts import arms_at_start, check_rollout_size, in_force
from offramp.wire.v1.base_station_pb2 import Arm, Fleet, Loaded, PolicyPart, RolledOut
from offramp_bs.run import Run
from offramp_bs.trial import LIMIT_S, try_out

_LOADING_S = 30.0
_LONGEST_NAME = 500
_LONGEST_CAUSE = 1500  # gRPC drops a call whose status is too long.

log = logging.getLogger(__name__)


class RolloutService(Admitter):
    """The part of the BS's service that deals with policies."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run
        self._one_at_a_time = asyncio.Lock()
        self._loaded: dict[int, Loaded] = {}

    def _fleet(self) -> Fleet:
        """Return the RVs and the rollouts in force, for the episode that is being played or else for the next."""
        run = self._run
        rollouts = in_force(run.rollouts, run.episode.number if run.episode else run.next_episode)
        return Fleet(rv_ids=run.plan.resolved.request_ids, rollouts=rollouts)

    async def _let_policies_load(self) -> None:
        """Wait for the RV shards to load a new policy. One that is away loads it when it is back.

        This happens between two episodes, where it delays no decision.
        """
        self._changes.signal()
        await self._until(self._are_policies_loaded, _LOADING_S)

    def _are_policies_loaded(self) -> bool:
        rollouts = self._run.rollouts
        if not rollouts or rollouts[-1].episode != self._run.next_episode:
            return True
        return all(
            self._loaded.get(shard.shard) == Loaded(shard=shard.shard, incarnation=shard.incarnation, last=rollouts[-1])
            for shard in self._run.rv_shards()
        )

    async def HaveLoaded(self, loaded: Loaded, context: Context) -> Empty:
        if any(shard.shard == loaded.shard for shard in self._run.rv_shards()):
            self._loaded[loaded.shard] = loaded
            self._changes.signal()
        return Empty()

    async def GetPolicy(self, arm: Arm, context: Context) -> None:
        if not any(arm.fingerprint == one.fingerprint for one in self._run.rollouts):
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "no such policy has been rolled out")
        try:
            with self._run.folder.policy_file(arm.fingerprint).open("rb") as file:
                while part := file.read(PART_BYTES):
                    await context.write(PolicyPart(model=part))
        except (OSError, InputError) as error:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, f"its copy of a policy is gone: {error}")

    async def RollOut(self, parts: AsyncIterator[PolicyPart], context: Context) -> RolledOut:
        async with self._one_at_a_time:
            async with refusing_bad_rollouts(context):
                arm, model = await received_policy(parts)
                vehicles = await self._check_and_keep(arm, model)
            arm.episode = self._run.next_episode
            async with self._writing(context):
                entry = self._run.journal.append(rollout=arm)
                self._run.rollouts.append(entry.rollout)
        log.info("policy %r goes to %d RVs from episode %d", arm.policy, len(vehicles), arm.episode)
        self._changes.signal()
        return RolledOut(arm=arm, vehicles=vehicles, begins_in_s=self._until_next_episode_s())

    def _until_next_episode_s(self) -> float:
        """Return the least wall time for which the episode under way will go on."""
        episode = self._run.episode
        if not episode:
            return 0.0
        unix_s = self._clock.unix_s()
        last_release_s = float(released_tasks(episode.tables)["release_s"].max(initial=0.0))
        until_release_s = (last_release_s - episode.now_s(unix_s)) * episode.time_scale
        return max(until_release_s, episode.open_for_s(unix_s), 0.0)

    async def _check_and_keep(self, arm: Arm, model: bytes) -> list[str]:
        """Check a policy, and save its model in the run folder. Fill the arm in, and return its RVs."""
        run = self._run
        name = arm.policy
        rv_ids = run.plan.resolved.request_ids
        vehicles = share_of(rv_ids, check_share(arm.share))
        if not vehicles:
            raise InputError(f"a share of {arm.share:g} is none of the run's {len(rv_ids):,} RVs")
        self._check_is_in_time()
        self._check_is_not_joint()
        check_script(name, run.plan.resolved)
        if model or name == "scripted":
            await try_out(run.folder, name, model, run.next_episode)
        elif name not in PLAIN_POLICIES:
            model = shipped_policies()[name].read_bytes()
        arm.fingerprint = await policy_fingerprint(name, model)
        await self._changes.until(self._run.rv_shards, LIMIT_S)
        if not self._run.rv_shards():
            raise RunError("no RV process has joined the run")
        self._check_is_not_joint()
        known = [*arms_at_start(self._run.rv_shards()[0]), *run.rollouts]
        if any(one.policy == name and one.fingerprint != arm.fingerprint for one in known):
            arm.policy = f"{name}@{arm.fingerprint[:8]}"  # The same file, trained further, is another arm.
        self._check_is_in_time()
        if model:
            path = run.folder.policy_file(arm.fingerprint)
            path.parent.mkdir(exist_ok=True)
            await asyncio.to_thread(replace_file, path, model)
        self._check_is_in_time()
        return vehicles

    def _check_is_not_joint(self) -> None:
        for shard in self._run.rv_shards():
            if shard.is_joint:
                raise InputError(
                    f"the run's policy `{shard.policy}` is joint, and decides for the whole fleet, "
                    "so no other can be rolled out over it; start another run"
                )

    def _check_is_in_time(self) -> None:
        """Raise RunError if the last episode has begun. That may happen during any wait, so it is asked after each."""
        episodes = self._run.plan.episodes
        if episodes == self._run.next_episode:
            raise RunError(
                f"episode {episodes - 1} is the run's last, and a policy takes effect from the next one; "
                "give the run more --episodes, or --forever"
            )


@contextlib.asynccontextmanager
async def refusing_bad_rollouts(context: Context) -> AsyncIterator[None]:
    """Turn a bad policy into the call's INVALID_ARGUMENT, and any other obstacle into FAILED_PRECONDITION."""
    try:
        yield
    except InputError as error:
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error)[:_LONGEST_CAUSE])
    except (RunError, OSError) as error:
        await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error)[:_LONGEST_CAUSE])


async def policy_fingerprint(name: str, model: bytes) -> str:
    """Return the model's SHA-256, or the name of a built-in rule, which has no model."""
    if not model:
        return name
    digest = await asyncio.to_thread(hashlib.sha256, model)
    return digest.hexdigest()


async def received_policy(parts: AsyncIterator[PolicyPart]) -> tuple[Arm, bytes]:
    """Return the arm and the model that a rollout's parts make up. A built-in policy's model is empty."""
    arm = None
    pieces: list[bytes] = []
    size_bytes = 0
    try:
        async with asyncio.timeout(LIMIT_S):
            async for part in parts:
                arm = arm or Arm(policy=part.policy, share=part.share if part.HasField("share") else 1)
                pieces.append(part.model)
                size_bytes += len(pieces[-1])
                check_rollout_size(arm.policy[:_LONGEST_NAME], size_bytes)
    except TimeoutError:
        raise RunError(f"the policy did not arrive within {LIMIT_S} s") from None
    if not arm or len(arm.policy) > _LONGEST_NAME or "\0" in arm.policy:
        raise InputError(f"a policy needs a name, of {_LONGEST_NAME} characters at most")
    built_in = [*shipped_policies(), *PLAIN_POLICIES]
    is_known = arm.policy.lower().endswith(".onnx") if size_bytes else arm.policy in built_in
    if not is_known:
        raise InputError(f"give FILE.onnx with its model, or one of {', '.join(built_in)}; got `{arm.policy}`")
    return arm, b"".join(pieces)
