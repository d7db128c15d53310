"use strict";
// A chart's numbers, as charts/html.py gives them, and the SVG paths of a part of them.
const MOST_DOTS = 60;

class Series {
  constructor(data) {
    const fan = data.fan ?? { x: [], mean: [], lower: [], upper: [] };
    let ticks = 0;
    const times = data.ticks.map((more) => data.start + (ticks += more) * data.tick);
    const band = (steps, side) => data.y.map((y, k) => (steps[k] == null ? null : y + side * steps[k] * data.step));
    this.readings = times.length;
    this.x = times.concat(fan.x);
    this.y = data.y.concat(fan.mean);
    this.lower = band(data.below, -1).concat(fan.lower);
    this.upper = band(data.above, 1).concat(fan.upper);
    this.greatest = data.greatest ?? [];
    this.until = (k) => this.x[k] + (data.lengths?.[k] ?? 0) * data.tick;
    this.gaps = new Set(data.gaps);
    this.isHeld = data.held;
    this.limits = data.limits;
  }

  // The first point at this time or after it, or else the last.
  indexAt(time) {
    let low = 0, high = this.x.length - 1;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.until(middle) < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  nearest(time) {
    const k = this.indexAt(time);
    return k && time - this.until(k - 1) < this.x[k] - time ? k - 1 : k;
  }

  // One cell for each point in view or, where they are denser than that, for each column of pixels.
  cells(from, to, columns) {
    const first = Math.max(this.indexAt(from) - 1, 0), last = this.indexAt(to);
    const width = last - first > 2 * columns ? (to - from) / columns : 0;
    const cells = [];
    let cell;
    for (let k = first; k <= last; k++) {
      const y = this.y[k], top = this.greatest[k] ?? y;
      const kind = k >= this.readings ? "mean" : this.greatest[k] == null ? "reading" : "merged";
      if (y == null) {
        cell = undefined;
        continue;
      }
      const isJoined = cell?.kind === kind && !this.gaps.has(k - 1);
      if (!isJoined || this.x[k] - cell.x >= width) {
        cell = { kind, isJoined, x: this.x[k], first: y, least: y, greatest: top, lower: Infinity, upper: -Infinity };
        cells.push(cell);
      }
      cell.until = this.until(k);
      cell.last = y;
      cell.least = Math.min(cell.least, y);
      cell.greatest = Math.max(cell.greatest, top);
      cell.lower = Math.min(cell.lower, this.lower[k] ?? Infinity);
      cell.upper = Math.max(cell.upper, this.upper[k] ?? -Infinity);
    }
    return cells;
  }

  // All readings and the forecast fit. A young model's wide band, or a far limit, need not.
  valueRange(cells) {
    const ends = (cell) => (cell.kind === "mean" ? [cell.lower, cell.upper] : [cell.least, cell.greatest]);
    const values = cells.flatMap(ends).filter(Number.isFinite);
    const low = values.length ? Math.min(...values) : 0, high = values.length ? Math.max(...values) : 0;
    const room = (high - low) / 2 || Math.abs(high) / 10 || 1;
    const wanted = cells.flatMap((cell) => [cell.lower, cell.upper]).filter(Number.isFinite).map((v) => Math.min(Math.max(v, low - room), high + room));
    wanted.push(low, high, ...this.limits.filter((limit) => low - 4 * room < limit && limit < high + 4 * room));
    return [Math.min(...wanted) - room / 8, Math.max(...wanted) + room / 8];
  }

  // `across` and `down` take a time and a value into the box of 1000 by 1000.
  paths(cells, across, down) {
    const at = (x, y) => `${across(x).toFixed(1)} ${Math.min(Math.max(down(y), -50), 1050).toFixed(1)}`;
    const paths = { band: "", merged: "", reading: "", dots: "", mean: "" };
    let tops = [], bottoms = [];
    const closeBand = () => {
      if (tops.length) paths.band += `M${tops.concat(bottoms.reverse()).join(" ")}Z`;
      tops = [];
      bottoms = [];
    };
    cells.forEach((cell, k) => {
      const { kind, isJoined, x, first, least, greatest, last } = cell;
      if (!isJoined || cell.lower > cell.upper) closeBand();
      if (cell.lower <= cell.upper) {
        tops.push(at(x, cell.upper));
        bottoms.push(at(x, cell.lower));
      }
      if (kind === "merged") {
        const end = cells[k + 1]?.isJoined ? cells[k + 1].x : cell.until;
        paths.merged += `M${at(x, least)} ${at(end, least)} ${at(end, greatest)} ${at(x, greatest)}Z`;
        return;
      }
      const lead = !isJoined ? `M${at(x, first)}h0` : this.isHeld ? `L${at(x, cells[k - 1].last)}` : "";
      paths[kind] += lead + (least < greatest ? [first, least, greatest, last] : [first]).map((y) => `L${at(x, y)}`).join("");
      const isAlone = !isJoined && !cells[k + 1]?.isJoined;
      if (isAlone || (kind === "reading" && cells.length <= MOST_DOTS)) paths.dots += `M${at(x, first)}h0`;
    });
    closeBand();
    paths.limit = this.limits.map((limit) => `M0 ${down(limit).toFixed(1)}h1000`).join("");
    return paths;
  }
}
