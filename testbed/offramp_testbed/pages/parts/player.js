// Keeps the time, and draws. The news comes from a live run's observer, or from the replay that the page holds.

const FRAME_MS = 50, POLL_MS = 200, KEPT_S = 60, WELCOME_S = 4;
// News of a subtask takes up to this much wall time to get here, so a live page runs that far behind.
const LAG_S = 0.7;

const charts = new Charts(), tally = new Tally();
const road = new Road(byId("road"), (row) => (byId("vehicle").value = row));
let isPaused = false, hasPicked = false;

byId("pause").onclick = () => (byId("pause").textContent = (isPaused = !isPaused) ? "Resume" : "Pause");
byId("road").addEventListener("click", () => (hasPicked = true));
byId("vehicle").onchange = () => (hasPicked = true);

function showStatus(words, isAlarm = false) {
  byId("status").className = isAlarm ? "alarm" : "";
  if (byId("status").textContent !== words) byId("status").textContent = words;
}

/** Until the user picks one, an RV that is on the road and has a task. */
function pickedVehicle(episode, nowS) {
  const select = byId("vehicle");
  if (isStale("vehicles", episode.number)) { // A trace's roles are drawn anew for each episode.
    const row = Math.max(select.selectedIndex, 0);
    select.replaceChildren(...episode.vehicles.map((one, at) => html("option", { value: at }, nameOf(one))));
    select.value = row;
  }
  const positions = episode.positions(nowS), suits = (row) => positions[row] && episode.currentTasks(row, nowS).length;
  if (!hasPicked && !suits(Number(select.value))) {
    select.value = episode.recent(nowS, episode.slot_s).find(([row]) => positions[row])?.[0] ?? select.value;
  }
  return Number(select.value);
}

function draw({ episode, nowS, pace, snapshotAges = [], cutOffBy, calm, isOver }) {
  const services = episode.health(nowS);
  const back = services.filter((one) => one.up && one.outages && nowS - one.at_s < WELCOME_S * pace).map((one) => one.service);
  const down = cutOffBy ? [cutOffBy] : services.filter((one) => !one.up).map((one) => one.service);
  const picked = pickedVehicle(episode, nowS);
  byId("clock").textContent = `episode ${episode.number}, ${nowS.toFixed(1)} s`;
  if (isOver) showStatus("the run is over; report.html in its folder replays it");
  else showStatus(down.length ? `${down.slice(0, 3).join(", ")}${down.length > 3 ? ", …" : ""} down` : calm, down.length > 0);
  for (const node of document.querySelectorAll("[data-kind]")) node.hidden = !episode.place_kinds.includes(node.dataset.kind);
  for (const node of document.querySelectorAll("[data-coverage]")) node.hidden = !episode.hasRanges;
  for (const node of document.querySelectorAll("[data-failures]")) node.hidden = !tally.failures.size;
  byId("slot").textContent = episode.slot_s;
  byId("zoom").hidden = !isLarge(episode);
  road.draw(episode, nowS, pace, new Set(down), new Set(back), picked, isLarge(episode) && byId("close-up").checked);
  tally.show();
  showTask(episode, picked, nowS);
  showServices(services, new Map(snapshotAges), nowS, cutOffBy);
}

function take(episode, update) {
  const finished = episode.take(update);
  charts.add(episode.number, finished);
  charts.addLost(episode.number, update.lost_tasks);
  tally.add(finished, update.lost_tasks);
}

function playReplay(replay) {
  const episodes = replay.episodes.map((update) => {
    const episode = new Episode(update);
    take(episode, update);
    if (!replay.is_cut) {
      charts.addMissed(episode.number, update.overdue_tasks);
      charts.unfinishedCount += update.unfinished;
    }
    return episode;
  });
  const [choice, time] = [byId("episode"), byId("time")];
  choice.append(...episodes.map(({ number }) => html("option", {}, `episode ${number}`)));
  (choice.onchange = () => Object.assign(time, { max: episodes[choice.selectedIndex].endS, value: 0 }))();
  setInterval(() => {
    const pace = Number(byId("speed").value);
    if (!isPaused && time.valueAsNumber >= Number(time.max) - 1e-6) {
      choice.selectedIndex = (choice.selectedIndex + 1) % episodes.length;
      choice.onchange();
    } else if (!isPaused) time.valueAsNumber += (pace * FRAME_MS) / 1000;
    const episode = episodes[choice.selectedIndex], nowS = time.valueAsNumber;
    if (!isStale("replay", episode.number, nowS, byId("vehicle").value, byId("close-up").checked, innerWidth, innerHeight)) return;
    draw({ episode, nowS, pace, calm: "" });
    charts.show([episode.number, Math.floor(nowS / episode.slot_s)]);
  }, FRAME_MS);
}

async function followLiveRun() {
  let episode, latest, polledMs, shown, isOver = false;
  charts.show();
  setInterval(() => {
    if (!episode || document.hidden) return;
    if (!isPaused && !isOver) {
      const pace = 1 / latest.time_scale, nowS = latest.now_s + ((performance.now() - polledMs) / 1000 - LAG_S) * pace;
      const earliestS = shown?.episode === episode ? shown.nowS : 0;
      shown = { episode, nowS: Math.max(nowS, earliestS), pace, snapshotAges: latest.snapshot_ages_s, cutOffBy: latest.cut_off_by };
      episode.forgetBefore(nowS - Math.max(KEPT_S, 2 * episode.slot_s));
      charts.show();
    }
    if (shown) draw({ ...shown, isOver, calm: isPaused ? "paused" : "live" });
  }, FRAME_MS);
  while (true) {
    const asked = episode ? [episode.number, episode.newsCount, episode.nextFrame] : [-1, 0, 0];
    const update = await fetch(`update/${asked.join("/")}`).then((response) => response.json()).catch(() => null);
    if (update && isOver) return location.reload(); // Another run now has this address.
    isOver = !update;
    if (update?.waiting_for) showStatus(`waiting for ${update.waiting_for.join(", ") || "the first episode"}`);
    else if (update) {
      if (update.scenery) episode = new Episode(update);
      take(episode, update);
      charts.keepLatest();
      byId("title").textContent = `policy ${update.policy}`;
      [latest, polledMs] = [update, performance.now()];
    }
    await new Promise((resolve) => setTimeout(resolve, isOver ? 10 * POLL_MS : POLL_MS));
  }
}

const replay = JSON.parse(byId("replay").textContent);
if (replay) playReplay(replay);
else followLiveRun();
