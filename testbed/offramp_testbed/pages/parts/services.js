// Each service's health. All news comes by way of the BS and Redis, so without either the rest are unknown.

const STALE_SNAPSHOT_S = 0.5;

function showServices(services, snapshotAgesS, nowS, cutOffBy) {
  const rows = services.map(({ service, up, at_s, outages }) => {
    if (cutOffBy) return [service, ...(service === cutOffBy ? ["down", "down"] : ["unknown", "unknown"]), ""];
    const ageS = snapshotAgesS.get(service), age = ageS === undefined ? "" : `${ageS.toFixed(1)} s`;
    const lasted = `for ${Math.max(nowS - at_s, 0).toFixed(0)} s`;
    if (!up) return [service, "down", `down ${lasted}`, age];
    return [service, ageS > STALE_SNAPSHOT_S ? "stale" : "up", outages ? `up again ${lasted}` : "up", age];
  });
  if (!isStale("services", rows)) return;
  byId("health").hidden = !rows.length;
  byId("process-word").hidden = !rows.some(([name]) => /^rv \d+\/\d+$/.test(name));
  const heading = tableRow("th", ["", "health", snapshotAgesS.size ? "age of its snapshot" : ""]);
  byId("services").replaceChildren(heading, ...rows.map(([name, state, ...cells]) => tableRow("td", [name, ...cells], { class: state })));
}
