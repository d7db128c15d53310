"use strict";
// Draws a chart, and lets a mouse, a finger or the keyboard zoom it and read its values.
const LAYERS = ["grid", "band", "merged", "limit", "reading", "dots", "mean", "cursor"];
const LABEL_PIXELS = 90;
// A printed chart is redrawn before its width is known, so its labels are spaced for these.
const PRINT_PIXELS = { wide: 420, narrow: 160 };
const KEYS_HELP = "Left and right read each value, with Shift move the view, plus and minus zoom, and 0 shows all.";

function element(tag, properties = {}, style = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  Object.assign(made.style, style);
  return made;
}

const shortNumber = (value) => value.toLocaleString("en", { maximumSignificantDigits: 4 });
const wholeNumber = (value) => value.toLocaleString("en", { maximumSignificantDigits: 15 });

class Chart {
  constructor(figure) {
    this.figure = figure;
    this.zooms = "zooms" in figure.dataset;
    figure.innerHTML = `<figcaption class="range"></figcaption><div class="y-axis" aria-hidden="true"></div>
      <div class="plot" tabindex="0" role="application"><div class="marks"></div>
      <svg viewBox="0 0 1000 1000" preserveAspectRatio="none" aria-hidden="true">${LAYERS.map((name) => `<path class="${name}"/>`).join("")}</svg></div>
      <div class="x-axis" aria-hidden="true"></div><output class="readout"></output>`;
    this.part("plot").ariaLabel = `${figure.dataset.label}. ${KEYS_HELP}`;
    this.listen();
    new ResizeObserver(() => this.series && this.draw()).observe(figure);
  }

  part(name) {
    return this.figure.querySelector(`.${name}`);
  }

  // A view that has been zoomed stays, and one that showed the latest reading moves on with it.
  setData(data) {
    const former = this.series && { end: this.end, isWhole: this.from <= this.start && this.to >= this.end };
    this.data = data;
    this.series = new Series(data);
    this.axis = new TimeAxis(data);
    const last = this.series.x.length - 1;
    this.start = this.series.x[0] ?? 0;
    this.end = Math.max(last < 0 ? 0 : this.series.until(last), ...data.spans.map((span) => span[1]));
    if (this.end <= this.start) [this.start, this.end] = [this.start - 1, this.start + 1];
    if (this.zooms && !this.part("tools")) this.addTools();
    if (!former || former.isWhole) this.show(this.start, this.end);
    else if (this.to >= former.end) this.show(this.end - (this.to - this.from), this.end);
    else this.show(this.from, this.to);
  }

  addTools() {
    const tools = element("div", { className: "tools" });
    const actions = [
      ["‹", "Earlier", () => this.move(-0.5)], ["›", "Later", () => this.move(0.5)],
      ["+", "Zoom in", () => this.scale(0.5)], ["−", "Zoom out", () => this.scale(2)],
      ["All", "Show all", () => this.scale(Infinity)],
    ];
    if (this.axis.dates && this.end - this.start > 2 * DAY) {
      const onchange = ({ target }) => target.value >= "1000" && this.showDay(target.valueAsNumber / 1000);
      tools.append(element("input", { type: "date", ariaLabel: "Show one day", title: "Show one day", onchange }));
    }
    for (const [textContent, ariaLabel, onclick] of actions) tools.append(element("button", { textContent, ariaLabel, title: ariaLabel, onclick }));
    this.figure.classList.add("has-tools");
    this.figure.append(tools);
  }

  listen() {
    const plot = this.part("plot");
    plot.onkeydown = (event) => this.press(event) && event.preventDefault();
    plot.ondblclick = () => this.scale(Infinity);
    plot.onpointerdown = (event) => {
      plot.setPointerCapture(event.pointerId);
      this.anchor = this.zooms ? this.timeAt(event) : undefined;
      this.read(this.series.nearest(this.timeAt(event)));
    };
    plot.onpointermove = (event) => {
      this.dragged = this.anchor === undefined ? undefined : [this.anchor, this.timeAt(event)].sort((a, b) => a - b);
      this.read(this.series.nearest(this.timeAt(event)));
      if (this.dragged) this.drawMarks();
    };
    plot.onpointerup = plot.onpointercancel = (event) => {
      const ends = this.dragged;
      this.anchor = this.dragged = undefined;
      const isDrag = event.type === "pointerup" && ends && (ends[1] - ends[0]) / (this.to - this.from) * plot.clientWidth > 12;
      if (isDrag) this.show(...ends);
      else this.drawMarks();
    };
  }

  // Returns whether the key is one of the chart's.
  press({ key, shiftKey, ctrlKey, metaKey, altKey }) {
    const side = { ArrowLeft: -1, ArrowRight: 1 }[key], last = this.series.x.length - 1;
    const scale = { "+": 0.5, "=": 0.5, "-": 2, 0: Infinity, Escape: Infinity }[key];
    if (ctrlKey || metaKey || altKey) return false;
    if (side && shiftKey) this.move(side / 2);
    else if (side) this.step(this.cursor === undefined ? this.series.indexAt(this.from) : this.series.nearest(this.cursor) + side);
    else if (key === "Home" || key === "End") this.step(key === "Home" ? 0 : last);
    else if (scale) this.scale(scale);
    else return false;
    return true;
  }

  step(index) {
    const k = Math.min(Math.max(index, 0), this.series.x.length - 1), time = this.series.x[k];
    if (time < this.from || time > this.to) this.show(time - (this.to - this.from) / 2, time + (this.to - this.from) / 2);
    this.read(k);
  }

  timeAt(event) {
    const box = this.part("plot").getBoundingClientRect();
    const share = Math.min(Math.max((event.clientX - box.left) / box.width, 0), 1);
    return this.from + share * (this.to - this.from);
  }

  read(k) {
    const { x, y, lower, upper, greatest, readings } = this.series, unit = this.data.unit ? ` ${this.data.unit}` : "";
    if (x[k] === undefined) return;
    const band = lower[k] == null ? "" : `${shortNumber(lower[k])} to ${shortNumber(upper[k])}`;
    let text = `${wholeNumber(y[k] ?? NaN)}${unit}${band && `, expected ${band}`}`;
    if (y[k] == null) text = "no reading";
    else if (k >= readings) text = `forecast ${shortNumber(y[k])}${unit} (${band})`;
    else if (greatest[k] != null) text = `between ${wholeNumber(y[k])} and ${wholeNumber(greatest[k])}${unit}, until ${this.axis.moment(this.series.until(k))}`;
    this.cursor = x[k];
    this.part("readout").textContent = `${this.axis.moment(x[k])}: ${text}`;
    this.drawCursor();
  }

  move(share) {
    this.show(this.from + share * (this.to - this.from), this.to + share * (this.to - this.from));
  }

  scale(factor) {
    if (!this.zooms) return;
    const centre = this.cursor ?? (this.from + this.to) / 2, half = Math.min(factor * (this.to - this.from), 2 * (this.end - this.start)) / 2;
    this.show(centre - half, centre + half);
  }

  showDay(midnight) {
    this.show(this.axis.fromWall(midnight), this.axis.fromWall(midnight + DAY));
  }

  showAround(start, end) {
    const { x } = this.series, margin = end - start;
    const from = x[Math.max(this.series.indexAt(start) - 40, 0)], to = x[this.series.indexAt(end) + 40] ?? this.end;
    this.show(Math.max(Math.min(from, start - margin), this.start), Math.min(Math.max(to, end + margin), this.end));
  }

  show(from, to) {
    const whole = this.end - this.start, length = Math.min(Math.max(to - from, whole / 1e9, this.data.tick), whole);
    this.from = Math.min(Math.max(from, this.start), this.end - length);
    this.to = length < whole ? this.from + length : this.end;
    if (!(this.from <= this.cursor && this.cursor <= this.to)) {
      this.cursor = undefined;
      this.part("readout").textContent = "";
    }
    this.draw();
  }

  share(time) {
    return (100 * (time - this.from)) / (this.to - this.from);
  }

  get pixels() {
    if (this.isPrinting) return PRINT_PIXELS[this.zooms ? "wide" : "narrow"];
    return this.part("plot").clientWidth || PRINT_PIXELS.wide;
  }

  draw() {
    const cells = this.series.cells(this.from, this.to, this.pixels);
    const [low, high] = this.series.valueRange(cells);
    const down = (value) => (1000 * (high - value)) / (high - low);
    const paths = this.series.paths(cells, (time) => 10 * this.share(time), down);
    // One level alone gives no scale.
    const few = numberTicks(low, high, this.part("plot").clientHeight < 130 ? 3 : 5);
    const levels = few.length > 1 ? few : numberTicks(low, high, 6);
    paths.grid = levels.map(([at]) => `M0 ${down(at)}h1000`).join("");
    for (const [name, path] of Object.entries(paths)) this.part(name).setAttribute("d", path);
    this.part("y-axis").replaceChildren(...levels.map(([at, textContent]) => element("span", { textContent }, { top: `${down(at) / 10}%` })));
    const count = Math.max(this.pixels / LABEL_PIXELS, 1.8);
    const ticks = this.axis.ticks(this.from, this.to, count).filter(([at]) => this.share(at) < 100 - 35 / count);
    this.part("x-axis").replaceChildren(...ticks.map(([at, textContent]) => element("span", { textContent }, { left: `${this.share(at)}%` })));
    this.part("range").textContent = this.caption(cells);
    this.drawMarks();
    this.drawCursor();
  }

  caption(cells) {
    if (!this.series.x.length) return "Its readings are no longer kept.";
    const range = this.axis.range(this.from, this.to);
    if (!cells.some((cell) => cell.kind === "merged")) return range;
    return `${range}. The page cannot hold every reading: grey is the least to the greatest of up to ${wholeNumber(this.data.merged)}.`;
  }

  drawMarks() {
    const between = (start, end) => ({ left: `${Math.max(this.share(start), 0)}%`, right: `${Math.max(100 - this.share(end), 0)}%` });
    const shown = this.data.spans.filter(([start, end]) => end >= this.from && start <= this.to);
    const labelled = [], letter = 800 / this.pixels;
    const marks = shown.map(([start, end, label]) => {
      const left = Math.max(this.share(start), 0), right = left + letter * (label.length + 1);
      const hasRoom = right < 100 && labelled.every((other) => right < other.left || left > other.right);
      if (hasRoom) labelled.push({ left, right });
      return element("i", { textContent: hasRoom ? label : "" }, between(start, end));
    });
    if (this.dragged) marks.push(element("i", { className: "chosen" }, between(...this.dragged)));
    this.part("marks").replaceChildren(...marks);
  }

  drawCursor() {
    this.part("cursor").setAttribute("d", this.cursor === undefined ? "" : `M${10 * this.share(this.cursor)} 0v1000`);
  }
}

for (const [name, isPrinting] of [["beforeprint", true], ["afterprint", false]])
  addEventListener(name, () => {
    for (const { chart } of document.querySelectorAll(".chart")) if (chart?.series) Object.assign(chart, { isPrinting }).draw();
  });
