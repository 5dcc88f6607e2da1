// How many tasks there have been, and what happened to them, with what each count means.

class Tally {
  finished = 0;
  late = 0;
  lost = 0;
  fallbacks = 0;
  refusals = new Map();
  failures = new Map();

  add(tasks, lostTasks = []) {
    this.lost += lostTasks.length;
    for (const { figures: [, , , missed], failure, fallbacks = 0, refusals = {} } of tasks) {
      if (failure) this.failures.set(failure, (this.failures.get(failure) ?? 0) + 1);
      else [this.finished, this.late] = [this.finished + 1, this.late + missed];
      this.fallbacks += fallbacks;
      for (const [reason, times] of Object.entries(refusals)) this.refusals.set(reason, (this.refusals.get(reason) ?? 0) + times);
    }
  }

  show() {
    const refusals = [...this.refusals].map(([reason, times]) => [times, "refusal", REASONS.refusals[reason] ?? reason]);
    const failures = [...this.failures].map(([reason, tasks]) => [tasks, "task", `failed: ${REASONS.failures[reason]}.`, "failed"]);
    const rows = [
      [this.finished, "task", `finished, ${this.late ? this.late.toLocaleString("en") : "none"} of them after the deadline.`],
      ...failures, [this.lost, "lost task", REASONS.lost], ...refusals, [this.fallbacks, "fallback", REASONS.fallback],
    ].filter(([count], at) => count || !at);
    if (!isStale("tally", rows)) return;
    byId("tally").replaceChildren(...rows.flatMap(([count, noun, meaning, look = ""]) =>
      [html("dt", { class: look }, `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`), html("dd", {}, meaning)]));
  }
}
