// One vehicle's present task: its graph, where each subtask went and how it spent its time, and what each open place was expected to cost.

const GRAPH_WIDTH = 240, GRAPH_HEIGHT = 240, MOST_ROWS = 14;

const PHASE_WORDS = { link: "waiting for a link", upload: "uploading", wire: "in transit", queue: "queued", computing: "computing", download: "downloading" };

const milliseconds = (seconds) => `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;

function showTask(episode, vehicle, nowS) {
  const { id, serves } = episode.vehicles[vehicle], holder = serves ? episode.leases(nowS).get(id) : vehicle;
  const [task, ...others] = episode.currentTasks(holder, nowS);
  const states = task?.names.map((_, at) => stateOf(task.subtasks[at], nowS));
  if (!isStale("task", episode.number, vehicle, task?.id, states, task?.subtasks.map((one) => [one.server, one.phases, phaseAt(one, nowS), one.rest, during(one.rest, nowS)]), task?.endS <= nowS, others.length)) return;
  byId("task-title").textContent = task ? titleOf(task, serves && nameOf(episode.vehicles[holder]), nowS) : serves ? "is leased by nobody in this slot" : "has no task yet";
  const latest = task?.subtasks.filter((one) => one.decidedS <= nowS && one.roundTripS).sort((a, b) => b.decidedS - a.decidedS)[0];
  if (latest) byId("task-title").append(`; round trip to its RSU ${milliseconds(latest.roundTripS)}`);
  if (task && !byId("by-policy").hidden) byId("task-title").append(`; policy ${task.policy}`);
  if (others.length) byId("task-title").append(`; ${others.length} more under way`);
  byId("graph").replaceChildren(...(task ? graphOf(task, states) : []));
  byId("promises").replaceChildren(...(task ? rowsOf(episode, task, states, nowS) : []));
  const drawn = Object.entries(PHASE_WORDS).filter(([name]) => byId("promises").querySelector(`.${name}`));
  byId("phase-key").replaceChildren(...drawn.flatMap(([name, words]) => [html("span", { class: `phase ${name}` }), words]));
}

const placeName = (episode, id) => (episode.kindOf(id) === "sv" ? nameOf({ id, serves: true }) : id || "local");

function stateOf(subtask, nowS) {
  return !(subtask?.decidedS <= nowS) ? "" : subtask.finishS > nowS ? "running" : subtask.isWithdrawn ? "withdrawn" : "done";
}

function titleOf(task, holder, nowS) {
  const rank = `${task.class && ` of class ${task.class}`}${task.priority ? `, priority ${task.priority}` : ""}`;
  const start = `${holder ? `is leased by ${holder} for` : task.endS > nowS ? "is working on" : "last had"} task ${task.id}${rank}, with a deadline of ${milliseconds(task.deadline_s)}`;
  if (task.endS > nowS) return start;
  const [cost, delayS, energyJ, missed] = task.figures;
  if (task.failure) return `${start}: failed after ${milliseconds(task.endS - task.release_s)} (${REASONS.failures[task.failure]}), cost ${rounded(cost)}`;
  return `${start}: ${missed ? "missed" : "done"} in ${milliseconds(delayS)} and ${rounded(energyJ)} J, cost ${rounded(cost)}`;
}

/** In columns by depth. */
function graphOf(task, states) {
  const depths = task.names.map(() => 0);
  for (const at of task.order) for (const next of task.successors[at]) depths[next] = Math.max(depths[next], depths[at] + 1);
  const columns = Map.groupBy(task.names.keys(), (at) => depths[at]), points = [];
  const tallest = Math.max(...[...columns.values()].map((column) => column.length));
  const radius = Math.max(Math.min(14, (0.4 * GRAPH_WIDTH) / columns.size, (0.45 * GRAPH_HEIGHT) / tallest), 1);
  for (const [depth, column] of columns) {
    // Every other column is shifted, so that an edge which skips one does not run through its node.
    const shift = (depth % 2 ? 1 : -1) * radius * (column.length < 3);
    column.forEach((at, row) => (points[at] = [((depth + 0.5) * GRAPH_WIDTH) / columns.size, ((row + 0.5) * GRAPH_HEIGHT) / column.length + shift]));
  }
  const edges = task.successors.flatMap((successors, at) => successors.map((next) => {
    const [x0, y0] = points[at], [x1, y1] = points[next], middle = (x0 + x1) / 2;
    return `M${x0},${y0}C${middle},${y0} ${middle},${y1} ${x1},${y1}`;
  }));
  const nodes = task.names.map((name, at) => svg(
    "g", { class: states[at] && `${states[at]} ${task.subtasks[at].kind}`, transform: `translate(${points[at]})` },
    svg("title", {}, name), svg("circle", { r: radius, style: "fill: white; fill-opacity: 1" }), svg("circle", { r: radius }),
    svg("text", {}, radius > 9 ? short(name, 4) : "")));
  return [svg("path", { d: edges.join("") }), ...nodes];
}

/** The phases that have ended, on a line that runs from the task's release to `endS`. */
function timelineOf(task, kind, phases, nowS, endS) {
  const percent = (timeS) => `${(100 * timeS) / (endS - task.release_s)}%`;
  return html("div", { class: `timeline ${kind}` }, ...phases.filter(({ toS }) => toS <= nowS).map(({ name, fromS, toS }) => html("span", {
    class: `phase ${name}`, title: `${PHASE_WORDS[name]}, ${milliseconds(toS - fromS)}`,
    style: `left: ${percent(fromS - task.release_s)}; width: ${percent(toS - fromS)}` })));
}

function rowsOf(episode, task, states, nowS) {
  const decided = [...task.names.keys()].filter((at) => states[at]).sort((a, b) => task.subtasks[a].decidedS - task.subtasks[b].decidedS);
  const hasPromises = task.subtasks.some((subtask) => subtask.promises.length);
  const endS = task.endS < Infinity ? task.endS : nowS;
  const rows = decided.slice(-MOST_ROWS).map((at) => {
    const { server, kind, decidedS, finishS, phases, rest, choice, promises } = task.subtasks[at];
    const chips = promises.map(([place, cost, delayS, energyJ]) => html(
      "span", { class: `promise ${episode.kindOf(place)} ${place === server ? "chosen" : ""}`, title: `${milliseconds(delayS)}, ${energyJ?.toFixed(4)} J` },
      `${short(placeName(episode, place))} ${cost?.toFixed(3)}`));
    const ended = { done: milliseconds(finishS - decidedS), withdrawn: html("span", { class: "failed" }, "withdrawn") };
    const took = ended[states[at]] ?? `${PHASE_WORDS[(during(phases, nowS) ?? during(rest, nowS))?.name] ?? ""}…`;
    const place = [html("i", { class: kind }, placeName(episode, server)), ...(choice ? [html("div", { class: "choice" }, choice)] : [])];
    const timelines = [timelineOf(task, kind, phases, nowS, endS), ...(rest.length ? [timelineOf(task, "local", rest, nowS, endS)] : [])];
    return tableRow("td", [task.names[at], place, took, timelines,
      chips.length || !hasPromises ? chips : "a fallback: no server answered"]);
  });
  const expected = `expected cost by place${task.subtasks.some((subtask) => subtask.choice !== undefined) ? ", with no action set" : ""}`;
  return [tableRow("th", ["subtask", "went to", "took", `0 to ${task.endS < Infinity ? milliseconds(endS - task.release_s) : "now"}`, hasPromises ? expected : ""]), ...rows];
}
