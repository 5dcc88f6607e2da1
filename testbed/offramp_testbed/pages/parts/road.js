// The road, with the four steps of the information flow drawn over it.

const RANGE_COLOUR = "rgba(230, 159, 0, 0.1)", QUEUED_COLOUR = "#aab3bf", SV_NAME_COLOUR = "#8a5a00";
const MOST_BOXES = 8, FEW_VEHICLES = 60;
// A subtask is over in a few hundredths of a second, so its line stays on for this much wall time.
const AFTERGLOW_S = 0.45, FAILURE_SHOWN_S = 1;

/** A trace's ids are often bare numbers, so the role is put before them. */
function nameOf({ id, serves }) {
  const role = serves ? "SV" : "RV";
  return id.toUpperCase().startsWith(role) ? id : `${role} ${id}`;
}

class Road extends Sketch {
  points = [];

  constructor(canvas, onPick) {
    super(canvas.getContext("2d"));
    this.canvas = canvas;
    canvas.onclick = (event) => this.vehicleAt(event) >= 0 && onPick(this.vehicleAt(event));
    canvas.onmousemove = (event) => {
      const vehicle = this.episode?.vehicles[this.vehicleAt(event)];
      canvas.style.cursor = vehicle ? "pointer" : "";
      canvas.title = vehicle ? nameOf(vehicle) : "";
    };
  }

  vehicleAt({ offsetX, offsetY }) {
    const distances = this.points.map((point) => (point ? Math.hypot(point[0] - offsetX, point[1] - offsetY) : Infinity));
    return distances.indexOf(distances.reduce((least, one) => Math.min(least, one), 18));
  }

  /** `pace` is scenario seconds to a wall second, `down` names the services that are, and `back` those that just were. */
  draw(episode, nowS, pace, down, back, picked, isCloseUp) {
    const positions = episode.positions(nowS), recent = episode.recent(nowS, AFTERGLOW_S * pace);
    const layout = this.layOut(episode, isCloseUp && (positions[picked] ?? this.centre));
    this.pen.clearRect(0, 0, layout.width, layout.height);
    this.pen.drawImage(layout.backdrop, 0, 0, layout.width, layout.height);
    this.points = positions.map((at) => at && layout.project(at)).map((point) => (point && layout.shows(point) ? point : null));
    const nearestRsus = positions.map((at) => at && nearest(episode.rsus, at)), phase = (nowS / pace / 1.2) % 1;
    const coveringRsus = episode.hasRanges ? positions.map((at) => at && episode.coveringRsu(at)) : nearestRsus;
    Object.assign(this, { episode, down, back, coveringRsus, numbered: new Map(), taken: [] });
    if (episode.place_kinds.includes("sv")) this.drawRange(episode, picked);
    this.drawReports(episode, nearestRsus, phase);
    for (const [vehicle, subtask] of recent) this.drawSubtask(episode, vehicle, subtask, coveringRsus[vehicle], nowS, pace);
    this.drawVehicles(episode, recent, nowS, picked);
    this.drawStations(episode, recent, nowS);
    this.drawScale();
    this.drawFailures(episode.justFailed(nowS, FAILURE_SHOWN_S * pace));
    this.nameVehicles(episode, picked);
    this.drawSteps();
  }

  /** A close-up moves on only once its vehicle has come near its edge. */
  layOut(episode, followed) {
    const isNear = followed && this.centre?.every((value, axis) => Math.abs(value - followed[axis]) < 0.3 * CLOSE_UP_M);
    if (!isNear) this.centre = followed || null;
    if (isStale("road", episode.number, this.canvas.clientWidth, innerHeight, devicePixelRatio, this.centre)) {
      this.layout = new Layout(this.canvas, episode, this.centre);
      byId("strip-note").hidden = !this.layout.isStrip;
      byId("map-note").hidden = this.layout.isStrip || episode.has_map;
      byId("building-key").hidden = !episode.buildings.length;
    }
    return this.layout;
  }

  drawRange(episode, picked) {
    const { pen, layout } = this, point = this.points[picked], radius = episode.range_m * layout.scale;
    if (!point) return;
    pen.save();
    pen.clip(new Path2D(`M0,0H${layout.right}V${layout.height}H0z`));
    pen.beginPath();
    if (layout.isStrip) pen.rect(point[0] - radius, ROAD_TOP, 2 * radius, ROAD_BOTTOM - ROAD_TOP);
    else pen.arc(...point, radius, 0, 2 * Math.PI);
    pen.fillStyle = RANGE_COLOUR;
    pen.fill();
    pen.restore();
  }

  /** Steps 3 and 4. They repeat too quickly to see, so their dots are slowed down. */
  drawReports(episode, nearestRsus, phase) {
    const { down } = this, { bs, redis, rsus, isStrip, right } = this.layout;
    const send = (from, to, needs, step) => {
      const isOn = !needs.some((service) => down.has(service));
      this.line(from, to, { colour: COLOURS.flow, alpha: isOn ? 0.3 : 0.1 });
      if (isOn) this.dot(between(from, to, phase), 2.5, COLOURS.flow);
      if (isOn && step) this.number(step, between(from, to, 0.5));
    };
    episode.vehicles.forEach(({ serves }, row) => {
      if (serves && this.points[row]) send(this.points[row], rsus[nearestRsus[row]], [episode.rsus[nearestRsus[row]].id], "3");
    });
    send(bs, redis, ["bs", "redis"], "4");
    if (!isStrip) { // A line to each RSU would cross the whole map.
      send([right, bs[1]], bs, ["bs"], "3");
      return send(redis, [right, redis[1]], ["bs", "redis"]);
    }
    episode.rsus.forEach(({ id }, row) => {
      if (!this.layout.shows(rsus[row])) return;
      send(rsus[row], bs, [id, "bs"], "3");
      send(redis, rsus[row], [id, "bs", "redis"]);
    });
  }

  /** Steps 1 and 2. What goes to another wired server than the RSU that takes the upload goes on by wire. Where no RSU covers the vehicle, `rsu` is -1. */
  drawSubtask(episode, vehicle, subtask, rsu, nowS, pace) {
    const { layout } = this, from = this.points[vehicle], fading = (sinceS) => Math.min(1 - (nowS - sinceS) / (AFTERGLOW_S * pace), 1);
    if (!from) return;
    const { kind, server, backS } = subtask, phase = phaseAt(subtask, nowS), colour = COLOURS[kind], asked = layout.rsus[rsu];
    if (asked && fading(subtask.decidedS) > 0.5) {
      this.line(from, asked, { colour: COLOURS.ink, alpha: 0.45, dash: [2, 4] });
      if (kind === "local" || kind === "sv") this.number("1", between(from, asked, 0.45));
    }
    const way = (phase?.isBack ?? true) ? subtask.wayBack || subtask.way : subtask.way;
    const nearby = layout.rsus[episode.rsuRows.get(way)] ?? asked;
    const wired = kind === "cloud" ? layout.cloud : layout.rsus[episode.rsuRows.get(server)];
    const isFetching = !wired && phase?.name === "download" && !phase.isBack;
    const alpha = fading(backS) * (phase ? 1 : 0.4);
    /** A hop is bold while it carries the subtask's data, and has a dot on it: a full one out, and a ring back. */
    const hop = (start, end, isBusy, bend, dash) => {
      const at = (share) => between(start, end, share).map((value, axis) => value - axis * 4 * bend * share * (1 - share));
      this.line(start, end, { colour, alpha, width: isBusy ? 3 : 1.5, bend, dash });
      if (isBusy) {
        const share = (nowS - phase.fromS) / (phase.toS - phase.fromS), isBack = phase.isBack || phase.name === "download";
        this.packet(at(isBack ? 1 - share : share), colour, isBack);
      }
      return at(0.55);
    };
    if (alpha <= 0) return;
    if (isFetching && nearby) hop(from, nearby, true, 0);
    if (wired && nearby && wired !== nearby) hop(nearby, wired, phase?.name === "wire", kind === "mec" && layout.isStrip ? 24 : 0, [7, 4]);
    const to = wired ? nearby : this.points[episode.vehicleRows.get(server)];
    if (!to) return;
    const isOnAir = !isFetching && ["upload", "download"].includes(phase?.name);
    const middle = hop(from, to, isOnAir, kind === "sv" && layout.isStrip ? 14 + Math.abs(to[0] - from[0]) / 6 : 0);
    if (phase) this.number("2", middle);
  }

  drawStations(episode, recent, nowS) {
    const { layout } = this, joined = Map.groupBy(recent.map(([, one]) => one), (one) => one.server);
    const server = (id, at, colour, isNamed) => {
      const count = (name) => joined.get(id)?.filter((one) => phaseAt(one, nowS)?.name === name).length ?? 0;
      const width = isNamed || layout.isStrip || this.down.has(id) ? this.station(id, isNamed ? short(id) : "", at, colour) : 0;
      this.drawLoad(at, isNamed ? width : 0, colour, episode.coresOf(id), count("computing"), count("queue"));
    };
    episode.rsus.forEach(({ id }, row) => {
      if (!layout.shows(layout.rsus[row])) return;
      if (!layout.isStrip) this.mast(layout.rsus[row], COLOURS.mec);
      this.taken.push([...layout.rsus[row], 18, 18]);
      server(id, layout.plates[row], COLOURS.mec, layout.namesRsus);
    });
    if (layout.cloud) server("cloud", layout.cloud, COLOURS.cloud, true);
    this.station("bs", "BS", layout.bs, COLOURS.flow);
    this.station("redis", "Redis", layout.redis, COLOURS.flow);
  }

  /** Returns its width. */
  station(service, name, at, colour) {
    if (this.down.has(service)) return this.plate(`✕ ${name}${name && " is down"}`, at, COLOURS.down);
    if (this.back.has(service)) return this.plate(`✓ ${name}${name && " is back"}`, at, COLOURS.local);
    return this.plate(name, at, colour);
  }

  /** A box for each core, filled while it is busy, and a pale one for each subtask in the queue. */
  drawLoad([x, y], width, colour, { number: cores, discipline }, running, queued) {
    const { pen } = this, idle = cores > 1 && cores <= MOST_BOXES / 2 ? cores - running : 0;
    const side = x > this.layout.width - 150 ? -1 : 1, edge = x + side * (width / 2 + 4);
    const boxes = [[Math.min(running, cores), colour], [idle, "white"], [queued, QUEUED_COLOUR]];
    boxes.flatMap(([count, fill]) => Array(Math.max(count, 0)).fill(fill)).slice(0, MOST_BOXES).forEach((fill, at) => {
      const box = width ? [edge + side * 10 * at, y - 6, side * 8, 12] : [x - 5, y - 19 - 6 * at, 10, 4];
      Object.assign(pen, { fillStyle: fill, strokeStyle: colour, lineWidth: 1 });
      pen.fillRect(...box);
      this.taken.push([box[0] + box[2] / 2, box[1] + box[3] / 2, Math.abs(box[2]), box[3]]);
      if (fill === "white") pen.strokeRect(...box);
    });
    const busy = discipline === "shared" || (discipline === "reserved" && running > cores) ? `${running} sharing ${cores} core${cores > 1 ? "s" : ""}` : cores > 1 && `${running} of ${cores} cores busy`;
    const words = [busy, queued && `${queued} waiting`].filter(Boolean).join(", ");
    if (!width || !words) return;
    const start = this.layout.isStrip ? [edge, y + 16] : [x - (side * width) / 2, y + 21];
    const length = this.text(words, start, colour, false, side > 0 ? "left" : "right");
    this.taken.push([start[0] + (side * length) / 2, start[1], length, 13]);
  }

  drawVehicles(episode, recent, nowS, picked) {
    const leases = episode.leases(nowS), size = this.isCrowded() ? 3.5 : 6;
    const running = recent.filter(([, one]) => during(one.kind === "local" ? one.phases : one.rest, nowS)?.name === "computing");
    const local = new Set(running.map(([vehicle]) => vehicle));
    for (const [sv, holder] of leases) {
      const rows = [episode.vehicleRows.get(sv), holder], ends = rows.map((row) => this.points[row]);
      if (rows.includes(picked) && ends.every(Boolean)) this.line(...ends, { colour: SV_NAME_COLOUR, width: 2, dash: [2, 3] });
    }
    episode.vehicles.forEach(({ id, serves }, row) => {
      const point = this.points[row];
      if (!point) return;
      this.taken.push([...point, 2 * size, 2 * size]);
      if (row === picked) this.dot(point, size + 6, "rgba(28, 36, 48, 0.22)");
      if (serves) this.square(point, size, leases.has(id));
      else this.dot(point, size + 3 * local.has(row), local.has(row) ? COLOURS.local : COLOURS.rv);
      if (!serves && this.coveringRsus[row] < 0) this.dot(point, size - 2, "white");
    });
  }

  /** A cross on each RV whose task has just failed, with the cause where there is room. */
  drawFailures(tasks) {
    for (const [vehicle, failure] of new Map(tasks.map((task) => [task.vehicle, task.failure]))) {
      const point = this.points[vehicle];
      if (!point) continue;
      for (const down of [-8, 8]) this.line([point[0] - 8, point[1] - down], [point[0] + 8, point[1] + down], { colour: COLOURS.down, width: 2.5 });
      this.label(REASONS.causes[failure], point, 10, COLOURS.down);
    }
  }

  isCrowded() {
    return this.points.filter(Boolean).length > FEW_VEHICLES;
  }

  nameVehicles(episode, picked) {
    const name = (row, ...look) => this.points[row] && this.label(short(nameOf(episode.vehicles[row])), this.points[row], ...look);
    name(picked, 12, COLOURS.ink, true);
    if (!this.isCrowded()) episode.vehicles.forEach(({ serves }, row) => serves && row !== picked && name(row, 8, SV_NAME_COLOUR));
  }

  drawScale() {
    const { width, height, scale } = this.layout, y = height - 8;
    const most = 80 / scale, unit = 10 ** Math.floor(Math.log10(most)), metres = unit * [5, 2, 1].find((times) => times * unit <= most);
    const left = width - 2 - metres * scale;
    this.line([left, y], [width - 2, y], { colour: COLOURS.faint, width: 2 });
    this.text(`${rounded(metres)} m`, [left - 6, y], COLOURS.faint, false, "right");
  }

  /** Notes where a step's number could go. */
  number(step, at) {
    if (!this.numbered.has(step)) this.numbered.set(step, []);
    this.numbered.get(step).push([...at, 18, 18]);
  }

  /** Each step's number is shown once, where it hides nothing. */
  drawSteps() {
    for (const [step, boxes] of this.numbered) {
      const box = boxes.find((one) => this.isFree(one));
      if (!box) continue;
      this.taken.push(box);
      this.dot(box.slice(0, 2), 8, COLOURS.ink);
      this.text(step, box, "white", true);
    }
  }
}

function nearest(rsus, [x, y]) {
  const distances = rsus.map(({ at }) => (at[0] - x) ** 2 + (at[1] - y) ** 2);
  return distances.indexOf(Math.min(...distances));
}
