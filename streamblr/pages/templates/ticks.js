"use strict";
// Round places for an axis's labels, and a chart's times as its one zone shows them.
const DAY = 86400;
const TIME_STEPS = [1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600, DAY, 2 * DAY, 7 * DAY, 14 * DAY];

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

const isoText = (seconds) => new Date(Math.round(1000 * seconds)).toISOString().replace("T", " ");

function wallTicks(low, high, count) {
  const least = (high - low) / count, step = TIME_STEPS.find((size) => size >= least);
  if (step) {
    const text = (at) => (at % DAY ? isoText(at).slice(11, step < 60 ? 19 : 16) : isoText(at).slice(0, 10));
    return multiples(step, low, high).map((at) => [at, text(at)]);
  }
  const month = 30.44 * DAY;
  const months = [1, 2, 3, 6].find((n) => n * month >= least) ?? 12 * Math.ceil(roundStep(least / month / 12));
  const starts = multiples(months, low / month - 1, high / month + 1).map((n) => Date.UTC(1970, n) / 1000);
  return starts.filter((at) => at >= low && at <= high).map((at) => [at, isoText(at).slice(0, months < 12 ? 7 : 4)]);
}

class TimeAxis {
  constructor({ dates, rows, zone, offsets }) {
    Object.assign(this, { dates, rows, zone, offsets });
  }

  offsetAt(time) {
    return (this.offsets.findLast(([from]) => from <= time) ?? this.offsets[0])[1];
  }

  toWall(time) {
    return time + this.offsetAt(time);
  }

  fromWall(wall) {
    return wall - this.offsetAt(wall - this.offsetAt(wall));
  }

  ticks(from, to, count) {
    if (!this.dates) return numberTicks(from, to, count);
    return wallTicks(this.toWall(from), this.toWall(to), count).map(([wall, text]) => [this.fromWall(wall), text]);
  }

  moment(time) {
    if (!this.dates) return `${this.rows ? "row " : ""}${time.toLocaleString("en", { maximumFractionDigits: this.rows ? 0 : 6 })}`;
    return isoText(this.toWall(time)).slice(0, 23).replace(/(:00)?\.000$/, "");
  }

  range(from, to) {
    const length = to - from > 60 * DAY ? 10 : to - from > 600 ? 16 : 19;
    const [first, last] = [from, to].map((time) => (this.dates ? this.moment(time).slice(0, length) : this.moment(time)));
    const isOneDay = this.dates && first.slice(0, 10) === last.slice(0, 10);
    return `${first} to ${isOneDay ? last.slice(11) : last}${this.zone ? `, ${this.zone}` : ""}`;
  }
}
