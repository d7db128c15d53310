"use strict";
// Draws each chart from its data, with axes that follow the zoom.
const DAY = 86400;
const STEPS = [1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, DAY, 2 * DAY, 7 * DAY, 14 * DAY];

function element(tag, text = "", style = {}) {
  const made = document.createElement(tag);
  made.textContent = text;
  Object.assign(made.style, style);
  return made;
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step), count = Math.floor(high / step) - first + 1;
  return Array.from({ length: Math.min(count, 50) }, (_, k) => (first + k) * step);
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((size) => size * power >= least);
}

function numberTicks(low, high, count) {
  const step = roundStep((high - low) / count), size = Math.max(-low, high);
  const digits = Math.min(Math.max(Math.ceil(Math.log10(size / step)) + 1, 1), 15);
  const notation = size < 1e-4 || size >= 1e15 ? "scientific" : size >= 1e6 ? "compact" : "standard";
  const options = { maximumSignificantDigits: digits, notation };
  return multiples(step, low, high).map((at) => [at, (at + 0).toLocaleString("en", options)]);
}

const written = (seconds) => new Date(1000 * seconds).toISOString().replace("T", " ");

function timeTicks(low, high, count) {
  const least = (high - low) / count, step = STEPS.find((size) => size >= least);
  if (step) {
    const text = (at) => (at % DAY ? written(at).slice(11, step < 60 ? 19 : 16) : written(at).slice(0, 10));
    return multiples(step, low, high).map((at) => [at, text(at)]);
  }
  const month = 30.44 * DAY;
  const months = [1, 2, 3, 6].find((n) => n * month >= least) ?? 12 * Math.ceil(roundStep(least / month / 12));
  const starts = multiples(months, low / month - 1, high / month + 1).map((n) => Date.UTC(1970, n) / 1000);
  return starts.filter((at) => at >= low && at <= high).map((at) => [at, written(at).slice(0, months < 12 ? 7 : 4)]);
}

class Chart {
  constructor(figure) {
    this.data = JSON.parse(figure.querySelector("script").textContent);
    this.part = (name) => figure.querySelector(`.${name}`);
    this.length = this.data.x.at(-1) || 1;
    this.tools = figure.appendChild(Object.assign(element("div"), { className: "tools" }));
    this.readout = this.tools.appendChild(element("output"));
    this.part("plot").onpointermove = (event) => this.point(event);
    if ("zooms" in figure.dataset) this.addZoom();
    this.show(0, this.length);
    new ResizeObserver(() => this.show(this.from, this.to)).observe(figure);
  }

  addZoom() {
    const scaled = (by) => () => this.around(this.from, this.to, (by - 1) / 2);
    const buttons = [["+", "Zoom in", scaled(0.5)], ["−", "Zoom out", scaled(2)], ["All", "Show all", scaled(1e12)]];
    for (const [text, ariaLabel, onclick] of buttons)
      this.tools.append(Object.assign(element("button", text), { ariaLabel, onclick }));
    const plot = this.part("plot");
    plot.ondblclick = scaled(1e12);
    plot.onpointerdown = (event) => {
      plot.setPointerCapture(event.pointerId);
      this.anchor = this.timeAt(event);
      this.chosen = this.part("marks").appendChild(Object.assign(element("i"), { className: "chosen" }));
    };
    plot.onpointerup = plot.onpointercancel = (event) => {
      const ends = [this.anchor, this.timeAt(event)].sort((a, b) => a - b);
      const isDrag = event.type === "pointerup" && ends[1] - ends[0] > (this.to - this.from) / 100;
      this.anchor = this.chosen = undefined;
      this.show(...(isDrag ? ends : [this.from, this.to]));
    };
  }

  timeAt(event) {
    const box = this.part("plot").getBoundingClientRect();
    return this.from + ((event.clientX - box.left) / box.width) * (this.to - this.from);
  }

  share(x) {
    return (100 * (x - this.from)) / (this.to - this.from);
  }

  between(start, end) {
    return { left: `${Math.max(this.share(start), 0)}%`, right: `${Math.max(100 - this.share(end), 0)}%` };
  }

  indexAt(time) {
    const index = this.data.x.findIndex((x) => x >= time);
    return index < 0 ? this.data.x.length - 1 : index;
  }

  point(event) {
    const { x, y, mean, start, dates } = this.data, time = this.timeAt(event), k = this.indexAt(time);
    const when = dates ? written(start + x[k]).slice(0, 19).replace(/:00$/, "") : start + x[k];
    this.readout.textContent = `${when}: ${y[k] ?? mean[k] ?? "no reading"}`;
    if (this.chosen) Object.assign(this.chosen.style, this.between(Math.min(time, this.anchor), Math.max(time, this.anchor)));
  }

  around(from, to, margin) {
    this.show(from - margin * (to - from), to + margin * (to - from));
  }

  showSpan(label) {
    const span = this.data.spans.find((own) => own[2] === label), { x } = this.data;
    if (!span) return;
    const margin = span[1] - span[0];
    const from = x[Math.max(this.indexAt(span[0]) - 40, 0)], to = x[this.indexAt(span[1]) + 40] ?? this.length;
    this.show(Math.min(from, span[0] - margin), Math.max(to, span[1] + margin));
  }

  show(from, to) {
    this.from = Math.max(from, 0);
    this.to = Math.max(Math.min(to, this.length), this.from + this.length / 1e8);
    const { x, y, mean, lower, upper, spans, start, dates, held } = this.data;
    const first = Math.max(this.indexAt(this.from) - 1, 0), last = this.indexAt(this.to);
    const known = (...series) => series.flatMap((own) => own.slice(first, last + 1)).filter((v) => v !== null);
    let low = Math.min(...known(y, mean)), high = Math.max(...known(y, mean));
    if (low > high) low = high = 0;
    const room = (high - low) / 2 || Math.abs(high) / 10 || 1;
    low = Math.max(Math.min(low - room / 10, ...known(lower)), low - room);
    high = Math.min(Math.max(high + room / 10, ...known(upper)), high + room);

    const height = (value) => (1000 * (high - value)) / (high - low);
    const runs = (values) => {
      const found = [[]];
      for (let k = first; k <= last; k++) {
        const at = (j) => `${(10 * this.share(x[k])).toFixed(1)} ${height(values[j]).toFixed(1)}`;
        if (values[k] == null) found.push([]);
        else found.at(-1).push(...(held && found.at(-1).length ? [at(k - 1)] : []), at(k));
      }
      return found.filter((run) => run.length);
    };
    const draw = (name, paths) => this.part(name).setAttribute("d", paths.join(""));
    const bottoms = runs(lower);
    draw("band", runs(upper).map((top, k) => `M${top.concat(bottoms[k]?.reverse() ?? []).join(" ")}Z`));
    draw("reading", runs(y).map((run) => `M${run.join(" ")}h0`));
    draw("mean", runs(mean).map((run) => `M${run.join(" ")}h0`));

    const levels = numberTicks(low, high, 5), count = Math.max(this.part("plot").clientWidth / 85, 2);
    draw("grid", levels.map(([at]) => `M0 ${height(at)}h1000`));
    this.part("y-axis").replaceChildren(...levels.map(([at, text]) => element("span", text, { top: `${height(at) / 10}%` })));
    const ticks = (dates ? timeTicks : numberTicks)(start + this.from, start + this.to, count);
    const inside = ticks.filter(([at]) => this.share(at - start) < 100 - 35 / count);
    this.part("x-axis").replaceChildren(...inside.map(([at, text]) => element("span", text, { left: `${this.share(at - start)}%` })));
    const shown = spans.filter(([a, b]) => b >= this.from && a <= this.to);
    const labelled = [], cell = 900 / this.part("plot").clientWidth;
    const marks = shown.map(([a, b, label]) => {
      const at = Math.max(this.share(a), 0), end = at + cell * (label.length + 1);
      const hasRoom = labelled.every(([left, right]) => end < left || at > right);
      if (hasRoom) labelled.push([at, end]);
      return element("i", hasRoom ? label : "", this.between(a, b));
    });
    this.part("marks").replaceChildren(...marks);
    if (dates && this.to - this.from < 2 * DAY) this.readout.textContent = written(start + this.from).slice(0, 10);
  }
}

function drawCharts(root) {
  for (const figure of root.querySelectorAll(".chart")) figure.chart = new Chart(figure);
}

drawCharts(document);
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-span]");
  document.querySelector(`${link?.hash ?? "#none"} .chart`)?.chart.showSpan(link.dataset.span);
});
