// The marks that the road is drawn with, and labels that keep clear of each other.

const COLOURS = Object.fromEntries(["ink", "faint", "line", "road", "rv", "local", "mec", "sv", "cloud", "flow", "down"].map(
  (name) => [name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`)]));
const DIRECTIONS = [[0, 1], [0, -1], [1, 0], [-1, 0], [1, 1], [-1, 1], [1, -1], [-1, -1]];

const between = (from, to, share) => [from[0] + share * (to[0] - from[0]), from[1] + share * (to[1] - from[1])];
const short = (name, most = 16) => (name.length > most ? `${name.slice(0, most - 1)}…` : name);

/** A box is its middle, its width and its height. */
const overlap = (one, other) => [0, 1].every((axis) => 2 * Math.abs(one[axis] - other[axis]) < one[axis + 2] + other[axis + 2]);
const boxesAround = ([x, y], width, height, gap) =>
  DIRECTIONS.map(([right, down]) => [x + right * (gap + width / 2), y + down * (gap + height / 2), width, height]);

class Sketch {
  /** The boxes that no label may cover. */
  taken = [];
  /** Each label tries its last side first, so that it does not flit about. */
  sides = new Map();

  constructor(pen) {
    this.pen = pen;
  }

  line(from, to, { colour, alpha = 1, width = 1, dash = [], bend = 0 }) {
    const { pen } = this, middle = between(from, to, 0.5);
    pen.save();
    Object.assign(pen, { strokeStyle: colour, globalAlpha: alpha, lineWidth: width });
    pen.setLineDash(dash);
    pen.beginPath();
    pen.moveTo(...from);
    pen.quadraticCurveTo(middle[0], middle[1] - 2 * bend, ...to);
    pen.stroke();
    pen.restore();
  }

  dot(at, radius, colour) {
    this.pen.beginPath();
    this.pen.arc(...at, radius, 0, 2 * Math.PI);
    this.pen.fillStyle = colour;
    this.pen.fill();
  }

  packet(at, colour, isBack) {
    this.dot(at, isBack ? 5.5 : 4.5, colour);
    if (isBack) this.dot(at, 3, "white");
  }

  square([x, y], size, isFilled) {
    Object.assign(this.pen, { fillStyle: isFilled ? COLOURS.sv : "white", strokeStyle: COLOURS.sv, lineWidth: 2 });
    this.pen.fillRect(x - size, y - size, 2 * size, 2 * size);
    this.pen.strokeRect(x - size, y - size, 2 * size, 2 * size);
  }

  mast([x, y], colour) {
    this.pen.fillStyle = colour;
    this.pen.fill(new Path2D(`M${x},${y - 10}l9,17h-18z`));
  }

  /** Returns its width. */
  plate(words, [x, y], colour) {
    const width = this.widthOf(words, true) + (words ? 20 : 12);
    this.pen.beginPath();
    this.pen.roundRect(x - width / 2, y - 12, width, 24, 5);
    this.pen.fillStyle = colour;
    this.pen.fill();
    this.text(words, [x, y], "white", true);
    this.taken.push([x, y, width, 24]);
    return width;
  }

  /** Beside its point, on a side that is free. With none, it is left out. */
  label(words, point, gap, colour, isBold = false) {
    const boxes = boxesAround(point, this.widthOf(words, isBold) + 4, 13, gap);
    const side = [this.sides.get(words) ?? 0, ...boxes.keys()].find((at) => this.isFree(boxes[at]));
    if (side === undefined) return;
    this.sides.set(words, side);
    this.taken.push(boxes[side]);
    this.text(words, boxes[side], colour, isBold);
  }

  isFree(box) {
    const { width, height } = this.pen.canvas, [x, y] = box;
    const fits = x > box[2] / 2 && y > box[3] / 2 && x + box[2] / 2 < width / devicePixelRatio && y + box[3] / 2 < height / devicePixelRatio;
    return fits && !this.taken.some((other) => overlap(box, other));
  }

  widthOf(words, isBold) {
    this.pen.font = `${isBold ? "bold 12" : "11"}px system-ui, sans-serif`;
    return this.pen.measureText(words).width;
  }

  /** Returns its width. */
  text(words, [x, y], colour, isBold = false, align = "center") {
    const width = this.widthOf(words, isBold);
    Object.assign(this.pen, { fillStyle: colour, textAlign: align, textBaseline: "middle" });
    if (colour !== "white") { // A rim keeps it legible where a line runs under it.
      Object.assign(this.pen, { strokeStyle: "rgba(255, 255, 255, 0.85)", lineWidth: 3, lineJoin: "round" });
      this.pen.strokeText(words, x, y + 0.5);
    }
    this.pen.fillText(words, x, y + 0.5);
    return width;
  }
}
