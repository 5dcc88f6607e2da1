// What the page knows of one episode. Times are scenario seconds, and one that is not known yet is infinite.

// Faster than any vehicle, so a step this long is a jump back to the road's start.
const JUMP_MPS = 200;

const during = (phases, nowS) => phases.find(({ fromS, toS }) => fromS <= nowS && nowS < toS);
const phaseAt = (subtask, nowS) => during(subtask.phases, nowS);

/** A phase is link (a wait for one), upload, wire, queue, computing or download. One that is `back` comes after the computing. */
function phasesOf(ends, startS) {
  const computing = ends.findIndex(([name]) => name === "computing");
  return ends.map(([name, endS], at) => ({ name, fromS: at ? ends[at - 1][1] : startS, toS: endS ?? Infinity, isBack: computing >= 0 && at > computing }));
}

class Episode {
  constructor(update) {
    Object.assign(this, update.scenery, { number: update.episode, endS: update.end_s });
    this.cores = new Map(Object.entries(this.cores));
    this.frames = new Map();
    this.tasks = new Map();
    this.healthChanges = [];
    this.rsuRows = new Map(this.rsus.map((rsu, row) => [rsu.id, row]));
    this.vehicleRows = new Map(this.vehicles.map((vehicle, row) => [vehicle.id, row]));
    this.hasRanges = this.rsus.some((rsu) => rsu.range_m !== null);
    this.nextFrame = this.newsCount = 0;
  }

  /** Returns the tasks that have finished or failed with this update. */
  take(update) {
    for (const [number, frame] of Object.entries(update.frames)) {
      this.frames.set(Number(number), frame);
      this.nextFrame = Number(number) + 1;
    }
    for (const task of update.tasks ?? []) this.tasks.set(task.id, { ...task, subtasks: [], endS: Infinity });
    for (const [id, position, subtask] of update.placements ?? []) {
      const task = this.tasks.get(id);
      if (task?.endS === Infinity && position < task.names.length) task.subtasks[position] = this.subtask(subtask);
    }
    for (const id of update.lost ?? []) this.tasks.delete(id);
    this.healthChanges.push(...(update.health ?? []));
    this.newsCount = update.news_count;
    return (update.finished ?? []).filter((record) => this.tasks.has(record.task)).map((record) => {
      const subtasks = [];
      record.subtasks.forEach((subtask, at) => subtask && (subtasks[at] = this.subtask(subtask))); // A skipped one has none.
      const endS = record.failed_s ?? Math.max(...subtasks.map((subtask) => subtask.finishS));
      return Object.assign(this.tasks.get(record.task), record, { subtasks, endS });
    });
  }

  /** A split has the `phases` of the part that went away, and those of its `rest` on the RV. `choice` is what its action set, where there are actions. */
  subtask({ server, decided_s: decidedS, phases: ends, rest: restEnds = [], choice, promises, round_trip_s: roundTripS, withdrawn: isWithdrawn, way, way_back: wayBack }) {
    const phases = phasesOf(ends, decidedS), rest = phasesOf(restEnds, decidedS);
    const backS = phases.at(-1)?.toS ?? decidedS, finishS = Math.max(backS, rest.at(-1)?.toS ?? decidedS);
    return { server, kind: this.kindOf(server), decidedS, backS, finishS, phases, rest, choice, promises, roundTripS, isWithdrawn, way, wayBack };
  }

  coresOf(server) {
    const [number, discipline] = this.cores.get(server) ?? [1, "fifo"];
    return { number, discipline };
  }

  kindOf(server) {
    return this.kinds[server];
  }

  forgetBefore(timeS) {
    for (const [id, task] of this.tasks) if (task.endS < timeS) this.tasks.delete(id);
    for (const number of this.frames.keys()) if ((number + 1) * this.frame_s < timeS) this.frames.delete(number);
  }

  /** Each vehicle's [x, y], or null. */
  positions(nowS) {
    const at = Math.min(nowS / this.frame_s, this.nextFrame - 1), share = at % 1;
    const before = this.frames.get(Math.floor(at)) ?? [], after = this.frames.get(Math.floor(at) + 1) ?? [];
    return before.map((from, row) => {
      const to = after[row];
      if (!from || !to || Math.hypot(to[0] - from[0], to[1] - from[1]) > JUMP_MPS * this.frame_s) return from;
      return [from[0] + share * (to[0] - from[0]), from[1] + share * (to[1] - from[1])];
    });
  }

  /** The subtasks that were decided by now, of the tasks that have not long finished, each with its vehicle's row. */
  recent(nowS, withinS) {
    const found = [];
    for (const task of this.tasks.values()) {
      if (task.release_s > nowS || task.endS < nowS - withinS) continue;
      task.subtasks.forEach((subtask) => subtask.decidedS <= nowS && found.push([task.vehicle, subtask]));
    }
    return found;
  }

  /** The tasks that have failed in the last so many seconds. */
  justFailed(nowS, withinS) {
    return [...this.tasks.values()].filter((task) => task.failure && task.endS <= nowS && nowS - withinS < task.endS);
  }

  /** The row of the nearest RSU that covers a point, or -1. */
  coveringRsu([x, y]) {
    const distances = this.rsus.map(({ at }) => Math.hypot(at[0] - x, at[1] - y));
    const covering = distances.map((away, row) => (away <= (this.rsus[row].range_m ?? Infinity) ? away : Infinity));
    const least = Math.min(...covering);
    return least < Infinity ? covering.indexOf(least) : -1;
  }

  /** From an SV's id to the row of the RV that has used it in this slot. */
  leases(nowS) {
    const slotS = Math.floor(nowS / this.slot_s) * this.slot_s;
    const taken = this.recent(nowS, this.slot_s).filter(
      ([, one]) => one.kind === "sv" && one.decidedS >= slotS && one.phases[0]?.toS !== Infinity);
    return new Map(taken.map(([vehicle, subtask]) => [subtask.server, vehicle]));
  }

  /** The RV's tasks that have begun and not ended, oldest first. Failing those, the one that ended last. */
  currentTasks(vehicle, nowS) {
    const hasBegun = (task) => task.endS <= nowS || task.subtasks.some((one) => one.decidedS <= nowS);
    const begun = [...this.tasks.values()].filter((task) => task.vehicle === vehicle && hasBegun(task));
    const underWay = begun.filter((task) => task.endS > nowS).sort((a, b) => a.release_s - b.release_s);
    return underWay.length ? underWay : begun.sort((a, b) => a.endS - b.endS).slice(-1);
  }

  /** Each service's last change by now, and how often it has been down. Its first entry stands from the start. */
  health(nowS) {
    const services = new Map();
    for (const change of this.healthChanges) {
      const before = services.get(change.service);
      if (!before || change.at_s <= nowS) services.set(change.service, { ...change, outages: (before?.outages ?? 0) + !change.up });
    }
    return [...services.values()];
  }
}
