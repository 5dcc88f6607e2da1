// Where the RVs have different policies: each one's cost in each slot, and its figures.

const ARM_COLOURS = ["#1c2430", "#c2410c", "#0e7490", "#a21caf", "#4d7c0f", "#854d0e"];
const armColours = new Map();

/** `points` are the tasks of each point of the charts. */
function showArms(points, all, cursorAt, hasTwin) {
  const arms = [...Map.groupBy(all, (task) => task.policy)];
  if ((byId("by-policy").hidden = arms.length < 2)) return;
  for (const [name] of arms) if (!armColours.has(name)) armColours.set(name, ARM_COLOURS[armColours.size % ARM_COLOURS.length]);
  const latest = [...new Map(all.map((task) => [task.vehicle, task.policy])).values()];
  const costOf = (name) => (tasks) => mean(figureOf(tasks.filter((task) => task.policy === name), 0));
  const looks = arms.map(([name]) => ({ class: "live", style: `stroke: ${armColours.get(name)}; color: ${armColours.get(name)}` }));
  byId("arm-chart").replaceChildren(chartOf("cost", arms.map(([name]) => costOf(name)), looks, points, all, cursorAt));
  const isFailing = hasFailures(all), failed = (cell) => (isFailing ? [cell] : []);
  byId("arms").replaceChildren(
    tableRow("th", ["", "RVs now", "tasks", "cost", hasTwin ? "twin" : "", "p95", "missed", ...failed("failed")]),
    ...arms.map(([name, own], at) => tableRow("td", [
      html("b", { ...looks[at], title: name }, name), String(latest.filter((one) => one === name).length), String(own.length),
      rounded(mean(figureOf(own, 0))), hasTwin ? rounded(mean(figureOf(own, 0, "twin"))) : "",
      rounded(1000 * percentile(figureOf(own, 1), 0.95)), percentOf(own, 3), ...failed(percentOf(own, FAILED))])));
}
