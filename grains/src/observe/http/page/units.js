// Numbers and times as text.

const NONE = "–";

/** @type {(text: string) => string} */
const unbroken = (text) => text.replaceAll(" ", "\u00a0");

/** Three digits, in the largest unit that fits.
 * @type {(value: number, step: number, units: string[]) => string} */
function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= step;
  return unbroken(`${Number(value.toPrecision(3))}${units[unit]}`);
}
/** @type {(value: number) => string} */
const count = (value) => scaled(value, 1000, ["", " k", " M", " G", " T"]);
/** @type {(value: number) => string} */
const bytes = (value) => scaled(value, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
/** @type {(seconds?: number) => string} */
const time = (seconds) => (seconds == null ? NONE : scaled(seconds * 1e6, 1000, [" µs", " ms", " s"]));
/** @type {(seconds: number) => string} */
function span(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return unbroken(`${Math.round(seconds / size)} ${unit}`);
}
/** @type {(values: number[]) => number} */
const sum = (values) => values.reduce((total, value) => total + value, 0);
/** The time of day, with the date unless it is today's.
 * @type {(milliseconds: number) => string} */
function clock(milliseconds) {
  const moment = new Date(milliseconds);
  const isToday = moment.toDateString() === new Date().toDateString();
  return isToday ? unbroken(moment.toLocaleTimeString()) : moment.toLocaleString();
}
