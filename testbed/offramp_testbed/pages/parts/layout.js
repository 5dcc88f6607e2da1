// Where things go on the canvas. A long, thin road is a strip with its width blown up, and anything else is a map.

const MARGIN = 26, STRIP_RATIO = 5, CLOSE_UP_M = 1000, MOST_LANES = 8;
const HUB_Y = 24, RSU_Y = 126, ROAD_TOP = 190, ROAD_BOTTOM = 295, LANE_INSET = 25;
// On a map, the BS, Redis and the cloud have a column of their own. An RSU's name needs room for its queue as well.
const HUB_COLUMN = 130, QUEUE_ROOM = 80, FEW_RSUS = 12;
const BUILDING_COLOUR = "#ece6db", MAP_ROAD_COLOUR = "#c9d0d9", ROAD_WIDTH_M = 7;

const spansOf = ([x0, y0, x1, y1]) => [Math.max(x1 - x0, 1), Math.max(y1 - y0, 1)];
const isLarge = (episode) => Math.max(...spansOf(episode.bounds)) > 2.5 * CLOSE_UP_M;

/** Shades what an RSU covers. `trace` gives its outline. */
function cover(pen, trace) {
  const path = new Path2D();
  trace(path);
  Object.assign(pen, { fillStyle: "rgba(0, 114, 178, 0.09)", strokeStyle: "rgba(0, 114, 178, 0.4)", lineWidth: 1 });
  pen.fill(path);
  pen.stroke(path);
}

class Layout {
  /** With a `centre`, it is a close-up of what is around that. */
  constructor(canvas, episode, centre) {
    const whole = spansOf(episode.bounds), along = whole[0] >= whole[1] ? 0 : 1;
    this.isStrip = !episode.has_map && whole[along] > STRIP_RATIO * whole[1 - along];
    canvas.classList.toggle("map", !this.isStrip);
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    const bounds = centre ? [-1, 1].flatMap((sign) => centre.map((value) => value + (sign * CLOSE_UP_M) / 2)) : episode.bounds;
    this.backdrop = new OffscreenCanvas(
      (canvas.width = this.width * devicePixelRatio), (canvas.height = this.height * devicePixelRatio));
    const pen = this.backdrop.getContext("2d");
    [pen, canvas.getContext("2d")].forEach((one) => one.scale(devicePixelRatio, devicePixelRatio));
    if (this.isStrip) this.asStrip(episode, bounds, along, new Sketch(pen));
    else this.asMap(episode, bounds, new Sketch(pen));
    if (!episode.place_kinds.includes("cloud")) this.cloud = null;
  }

  shows([x, y]) {
    return x >= 0 && x <= this.right && y >= 0 && y <= this.height;
  }

  placeRsus(points) {
    this.rsus = points;
    this.namesRsus = points.filter((point) => this.shows(point)).length <= FEW_RSUS;
  }

  asStrip(episode, bounds, along, sketch) {
    const { width } = this, sides = episode.roads.map((piece) => piece[1 - along]).sort((a, b) => a - b);
    const low = sides[0] ?? 0, span = sides.at(-1) - low, room = ROAD_BOTTOM - ROAD_TOP - 2 * LANE_INSET;
    const rowOf = (side) => ROAD_TOP + LANE_INSET + room * (span ? Math.min(Math.max((side - low) / span, -0.3), 1.3) : 0);
    this.scale = (width - 2 * MARGIN) / spansOf(bounds)[along];
    this.project = (at) => [MARGIN + (at[along] - bounds[along]) * this.scale, rowOf(at[1 - along])];
    Object.assign(this, { right: width, bs: [width / 2 - 70, HUB_Y], redis: [width / 2 + 70, HUB_Y] });
    this.cloud = [Math.min(width / 2 + 250, width - 160), HUB_Y];
    this.placeRsus(episode.rsus.map(({ at }) => [this.project(at)[0], RSU_Y]));
    this.plates = this.rsus;

    sketch.pen.fillStyle = COLOURS.road;
    sketch.pen.fillRect(0, ROAD_TOP, width, span ? ROAD_BOTTOM - ROAD_TOP : 2 * LANE_INSET);
    const straight = episode.roads.filter((piece) => piece[1 - along] === piece[3 - along]);
    const lanes = [...new Set(straight.map((piece) => rowOf(piece[1 - along])))].sort((a, b) => a - b);
    for (let at = 1; at < lanes.length && lanes.length <= MOST_LANES; at++) {
      const y = (lanes[at - 1] + lanes[at]) / 2;
      sketch.line([0, y], [width, y], { colour: "white", width: 2, dash: [14, 12] });
    }
    episode.rsus.forEach(({ at, range_m: rangeM }, row) => { // As far along the road as it covers the nearest lane.
      const asideM = Math.max(low - at[1 - along], at[1 - along] - low - span, 0), reach = Math.sqrt(rangeM ** 2 - asideM ** 2) * this.scale;
      if (rangeM > asideM) cover(sketch.pen, (path) => path.rect(this.rsus[row][0] - reach, ROAD_TOP - 16, 2 * reach, (span ? ROAD_BOTTOM - ROAD_TOP : 2 * LANE_INSET) + 20));
    });
    for (const [x] of this.rsus) {
      sketch.line([x, RSU_Y], [x, ROAD_TOP - 8], { colour: COLOURS.line, width: 3 });
      sketch.mast([x, ROAD_TOP - 7], COLOURS.mec);
    }
  }

  asMap(episode, bounds, sketch) {
    const { height } = this, right = (this.right = this.width - HUB_COLUMN), spans = spansOf(bounds), x = right + HUB_COLUMN / 2 + 10;
    const middle = between(bounds, bounds.slice(2), 0.5);
    this.scale = Math.min((right - 2 * MARGIN) / spans[0], (height - 2 * MARGIN) / spans[1]);
    this.project = (at) => [right / 2 + (at[0] - middle[0]) * this.scale, height / 2 - (at[1] - middle[1]) * this.scale];
    Object.assign(this, { bs: [x, 60], redis: [x, 140], cloud: [x, 260] });
    this.placeRsus(episode.rsus.map(({ at }) => this.project(at)));

    const { pen } = sketch, pieces = episode.roads.map((piece) => [piece.slice(0, 2), piece.slice(2)].map(this.project));
    pen.fillStyle = BUILDING_COLOUR;
    for (const corners of episode.buildings) {
      pen.beginPath();
      corners.forEach((corner) => pen.lineTo(...this.project(corner)));
      pen.fill();
    }
    // Tracks are drawn wide, so that they merge into streets. A map's roads are to scale.
    const lineWidth = episode.has_map ? Math.max(ROAD_WIDTH_M * this.scale, 1.5) : 16;
    Object.assign(pen, { strokeStyle: episode.has_map ? MAP_ROAD_COLOUR : COLOURS.road, lineWidth, lineCap: "round" });
    pen.beginPath();
    for (const [from, to] of pieces) {
      pen.moveTo(...from);
      pen.lineTo(...to);
    }
    pen.stroke();
    episode.rsus.forEach(({ range_m: rangeM }, row) => rangeM && cover(pen, (path) => path.arc(...this.rsus[row], rangeM * this.scale, 0, 2 * Math.PI)));
    pen.clearRect(right, 0, HUB_COLUMN, height);
    sketch.line([right, 0], [right, height], { colour: COLOURS.line });
    sketch.text("from each RSU", [x, this.bs[1] - 24], COLOURS.faint);
    sketch.text("to each RSU", [x, this.redis[1] + 24], COLOURS.faint);
    this.plates = this.namesRsus ? this.platesOffTheRoads(pieces, episode.rsus.map(({ id }) => sketch.widthOf(short(id), true) + 20)) : this.rsus;
    this.plates.forEach((at, row) => this.shows(at) && sketch.line(at, this.rsus[row], { colour: COLOURS.mec }));
  }

  /** Each RSU's name goes where it hides least. */
  platesOffTheRoads(pieces, widths) {
    const roads = pieces.map(([from]) => [...from, 16, 16]), taken = this.rsus.map((at) => [...at, 18, 18]);
    const covered = (boxes, box) => boxes.filter((other) => overlap(box, other)).length;
    return this.rsus.map((at, row) => {
      if (!this.shows(at)) return at;
      const room = [widths[row] + QUEUE_ROOM, 44];
      const [best] = [12, 30].flatMap((gap) => boxesAround(at, ...room, gap))
        .filter(([x, y]) => this.shows([x - 50, y - 14]) && this.shows([x + 50, y + 22]))
        .map((box) => [box, covered(roads, box) + roads.length * covered(taken, box)])
        .sort((a, b) => a[1] - b[1])[0] ?? [[...at, ...room]];
      taken.push(best);
      return [best[0] - QUEUE_ROOM / 2, best[1] - 6];
    });
  }
}
