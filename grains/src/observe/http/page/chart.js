// Charts over the last periods.

/** @typedef {{kind: string, style: string, values: (number | undefined)[]}} Line */

const CHART_HEIGHT = 190;

/** @type {(tag: string, attributes: Object, ...content: Content[]) => SVGElement} */
function shape(tag, attributes, ...content) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  made.append(...content);
  return having(made, attributes);
}

/** Each entry is a line's name and its style.
 * @type {(...entries: [string, string][]) => HTMLElement} */
const legend = (...entries) => element("small", "legend", ...entries.map(([name, style]) => element("i", style, name)));

/** Draws lines on a logarithmic scale, since host and resident grains differ by orders of magnitude.
 * @type {(name: string, lines: Line[], label: (value: number) => string, snapshot: Object, width: number) => SVGElement} */
function chart(name, lines, label, { period_seconds, taken }, width) {
  const [left, right, top, bottom] = [54, width - 4, 8, CHART_HEIGHT - 20];
  const powers = lines.flatMap((line) => line.values).filter((value) => value > 0).map(Math.log10);
  const low = powers.length ? Math.floor(Math.min(...powers)) : 0;
  const high = Math.max(low + 1, Math.ceil(Math.max(...powers)));
  const points = lines[0].values.length;
  const slots = Math.max(points - 1, 30);
  const x = (at) => right - ((points - 1 - at) / slots) * (right - left);
  const y = (power) => bottom - ((power - low) / (high - low)) * (bottom - top);

  const parts = [];
  for (let power = low; power <= high && powers.length; power += Math.ceil((high - low) / 6)) {
    parts.push(shape("line", { x1: left, x2: right, y1: y(power), y2: y(power) }));
    parts.push(shape("text", { x: left - 8, y: y(power) + 4, "text-anchor": "end" }, label(10 ** power)));
  }
  parts.push(shape("text", { x: left, y: bottom + 17 }, `${span(slots * period_seconds)} earlier`));
  parts.push(shape("text", { x: right, y: bottom + 17, "text-anchor": "end" }, clock(taken)));
  for (const { kind, style, values } of lines) {
    const runs = [[]];
    values.forEach((value, at) => (value > 0 ? runs.at(-1).push([x(at), y(Math.log10(value))]) : runs.push([])));
    for (const run of runs.filter((run) => run.length)) {
      const close = style === "area" ? `V${bottom}H${run[0][0]}Z` : "h0";
      parts.push(shape("path", { class: `${kind} ${style}`, d: `M${run.join("L")}${close}` }));
    }
  }
  return shape("svg", { role: "img", "aria-label": name, height: CHART_HEIGHT }, ...parts);
}
