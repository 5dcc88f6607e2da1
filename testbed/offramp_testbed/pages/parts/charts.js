// The run's figures for each slot, beside its simulated twin's over the same tasks.

const CHART_WIDTH = 344, CHART_HEIGHT = 48, CHART_LEFT = 46, MOST_POINTS = 120;
const FIGURES = [["cost", 1], ["delay, s", 1], ["energy, J", 1], ["missed deadlines, %", 100], ["failed tasks, %", 100]];
const FAILED = 4;

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const DELAY_SHARES = [0.5, 0.95, 0.99];

/** Between two values it is interpolated, as in the summary. */
function percentile(values, share) {
  const sorted = Float64Array.from(values).sort(), rank = share * (values.length - 1), low = sorted[Math.floor(rank)];
  return low + (sorted[Math.ceil(rank)] - low) * (rank % 1);
}

const figureOf = (tasks, at, key = "figures") => tasks.flatMap((task) => task[key]?.[at] ?? []);
const hasFailures = (tasks) => tasks.some((task) => task.figures[FAILED] || task.twin?.[FAILED]);
const percentOf = (tasks, at) => `${rounded(100 * mean(figureOf(tasks, at)))}%`;
const rounded = (value) => (isNaN(value) ? "–" : String(Number(value.toPrecision(3))));

class Charts {
  slots = new Map();
  taskCount = 0;
  lostCount = 0;
  unfinishedCount = 0;

  add(episode, tasks) {
    for (const { slot, figures, twin, latencies_ms, round_trips_ms, class: name, policy, vehicle } of tasks) {
      const key = `${episode}/${slot}`;
      if (!this.slots.has(key)) this.slots.set(key, { episode, slot, tasks: [] });
      this.slots.get(key).tasks.push({ figures, twin, latencies_ms, round_trips_ms, name, policy, vehicle });
      this.taskCount++;
    }
  }

  /** Tasks with no record, with their slots and classes. They have missed their deadlines, and have no other figure. */
  addMissed(episode, tasks) {
    this.add(episode, tasks.map((task) => ({ ...task, figures: [null, null, null, 1], latencies_ms: [] })));
  }

  addLost(episode, tasks = []) {
    this.addMissed(episode, tasks);
    this.lostCount += tasks.length;
  }

  keepLatest() {
    for (const key of [...this.slots.keys()].slice(0, -MOST_POINTS)) this.slots.delete(key);
  }

  /** `cursor` is the [episode, slot] that a replay is at. */
  show(cursor) {
    if (!isStale("charts", this.taskCount, cursor)) return;
    const slots = [...this.slots.values()].sort((a, b) => a.episode - b.episode || a.slot - b.slot);
    const perPoint = Math.ceil(slots.length / MOST_POINTS), all = slots.flatMap((slot) => slot.tasks);
    const points = [...Map.groupBy(slots, (_, at) => Math.floor(at / perPoint)).values()].map((some) => some.flatMap((slot) => slot.tasks));
    const cursorAt = cursor && Math.floor(slots.findIndex(({ episode, slot }) => episode === cursor[0] && slot === cursor[1]) / perPoint);
    const finished = all.filter((task) => task.figures[0] !== null);
    const hasTwin = !this.lostCount && finished.length > 0 && finished.every((task) => task.twin);
    byId("twin-word").hidden = !hasTwin;
    const means = hasFailures(all) ? FIGURES : FIGURES.slice(0, FAILED);
    const charts = means.map(([name, factor], at) =>
      [name, ...(hasTwin ? ["figures", "twin"] : ["figures"]).map((key) => (tasks) => factor * mean(figureOf(tasks, at, key)))]);
    charts.push(["delay, s: p50 · p95 · p99", ...DELAY_SHARES.map((share) => (tasks) => percentile(figureOf(tasks, 1), share))]);
    for (const [name, key] of [["time to decide", "latencies_ms"], ["round trip", "round_trips_ms"]]) {
      const measure = (share) => (tasks) => percentile(tasks.flatMap((task) => task[key] ?? []), share) || 0;
      if (all.some((task) => task[key]?.some(Boolean))) charts.push([`${name}, ms: p50 · p99`, measure(0.5), measure(0.99)]);
    }
    const absent = [[this.lostCount, "lost"], [this.unfinishedCount, "unfinished"]].filter(([count]) => count).map((one) => one.join(" "));
    byId("chart-key").replaceChildren(
      ...(hasTwin ? ["— live ", html("b", { class: "twin" }, "┄ simulated twin")] : []),
      ...(absent.length ? [html("b", { class: "alarm" }, ` ${absent.join(", ")}: no fair gap to the twin`)] : []));
    const ends = [slots[0], slots.at(-1)].map((one) => html("span", {}, one ? `episode ${one.episode}, slot ${one.slot}` : ""));
    const looks = (at) => ["live", at < means.length ? "twin" : "tail", "far"].map((name) => ({ class: name }));
    byId("charts").replaceChildren(
      ...charts.map(([name, ...measures], at) => chartOf(name, measures, looks(at), points, all, cursorAt)),
      html("p", {}, ...ends));
    showClasses(all);
    showArms(points, all, cursorAt, hasTwin);
  }
}

function showClasses(tasks) {
  const classes = [...Map.groupBy(tasks.filter((task) => task.name), (task) => task.name)].sort(([a], [b]) => a.localeCompare(b));
  const isFailing = hasFailures(tasks), failed = (cell) => (isFailing ? [cell] : []);
  byId("by-class").hidden = !classes.length;
  byId("classes").replaceChildren(tableRow("th", ["", "tasks", "cost", "p50", "p95", "p99", "missed", ...failed("failed")]), ...classes.map(([name, own]) => tableRow("td", [
    name, String(own.length), rounded(mean(figureOf(own, 0))),
    ...DELAY_SHARES.map((share) => rounded(1000 * percentile(figureOf(own, 1), share))), percentOf(own, 3), ...failed(percentOf(own, FAILED))])));
}

/** `looks` has the attributes of each measure's line. */
function chartOf(name, measures, looks, points, all, cursorAt) {
  const series = measures.map((measure) => points.map(measure)), known = series.flat().filter(Number.isFinite);
  const bottom = Math.min(0, ...known), top = Math.max(0, ...known) || (bottom ? 0 : 1); // A user's cost may be negative.
  const x = (at) => CHART_LEFT + ((CHART_WIDTH - CHART_LEFT) * at) / Math.max(points.length - 1, 1);
  const y = (value) => 6 + (CHART_HEIGHT - 12) * (1 - (value - bottom) / (top - bottom));
  const lines = series.map((values, at) => svg("path", {
    ...looks[at], d: values.map((value, point) => isNaN(value) ? "" : `${isNaN(values[point - 1]) ? "M" : "L"}${x(point)},${y(value)}`).join("") }));
  const dots = points.length > 1 ? [] : series.flatMap((values, at) => values.filter(Number.isFinite).map((value) => svg("circle", { ...looks[at], cx: x(0), cy: y(value), r: 2 })));
  const overall = all.length ? measures.flatMap((measure, at) => [at ? " · " : "", html("b", looks[at], rounded(measure(all)))]) : [];
  return html("figure", {}, html("figcaption", {}, name, html("span", {}, ...overall)), svg(
    "svg", { viewBox: `0 0 ${CHART_WIDTH} ${CHART_HEIGHT}` },
    ...[bottom, top].flatMap((value) => [svg("path", { d: `M${CHART_LEFT},${y(value)}H${CHART_WIDTH}` }), svg("text", { x: CHART_LEFT - 5, y: y(value) }, rounded(value))]),
    ...(cursorAt >= 0 ? [svg("path", { class: "cursor", d: `M${x(cursorAt)},${y(bottom)}V${y(top)}` })] : []), ...lines, ...dots));
}
