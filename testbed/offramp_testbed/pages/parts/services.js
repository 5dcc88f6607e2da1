// Each service's health. All news comes by way of the BS and Redis, so without either the rest are unknown.

const STALE_SNAPSHOT_S = 0.5;

function showServices(services, nowS, cutOffBy) {
  const rows = services.map(({ service, up, at_s, snapshot_age_s }) => {
    if (cutOffBy) return [service, ...(service === cutOffBy ? ["down", "down"] : ["unknown", "unknown"]), ""];
    const age = snapshot_age_s === null ? "" : `${snapshot_age_s.toFixed(1)} s`;
    if (!up) return [service, "down", `down for ${Math.max(nowS - at_s, 0).toFixed(0)} s`, age];
    return [service, snapshot_age_s > STALE_SNAPSHOT_S ? "stale" : "up", "up", age];
  });
  if (!isStale("services", rows)) return;
  byId("health").hidden = !rows.length;
  const heading = tableRow("th", ["", "health", rows.some((row) => row[3]) ? "its snapshot's age" : ""]);
  byId("services").replaceChildren(heading, ...rows.map(([name, state, ...cells]) => tableRow("td", [name, ...cells], { class: state })));
}
