"use strict";
// Keys and names come from users. They reach the page only as text nodes, through `append`.

/** @typedef {Node | string} Content */
/** @typedef {{name: string, style: string, values: (number | undefined)[]}} Line */

const NONE = "–";
const KINDS = ["host", "resident"];

/** @type {(id: string) => Element} */
const byId = (id) => document.getElementById(id);

/** @type {(tag: string, style: string, ...content: Content[]) => HTMLElement} */
function element(tag, style, ...content) {
  const made = document.createElement(tag);
  made.className = style;
  made.append(...content);
  return made;
}

/** @type {(tag: string, attributes: Object, ...content: Content[]) => SVGElement} */
function shape(tag, attributes, ...content) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...content);
  return made;
}

/** Three digits, in the largest unit that fits.
 * @type {(value: number, step: number, units: string[]) => string} */
function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= step;
  return `${Number(value.toPrecision(3))}${units[unit]}`;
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
  return `${Math.round(seconds / size)} ${unit}`;
}
/** @type {(values: number[]) => number} */
const sum = (values) => values.reduce((total, value) => total + value, 0);
/** @type {(text: string, style: string) => HTMLElement} */
const pill = (text, style) => element("span", `pill ${style}`, text);
/** @type {(text: string) => HTMLElement} */
const code = (text) => element("code", "", text);

/** @type {(text: string, share: number, style: string) => HTMLElement} */
function withBar(text, share, style) {
  const filled = element("span", "");
  filled.style.width = `${100 * share}%`;
  return element("span", "", text, element("span", `bar ${style}`, filled));
}

/** The first `texts` columns hold text, and the others numbers.
 * @type {(id: string, heads: string[], texts: number, rows: Content[][], empty: string) => void} */
function table(id, heads, texts, rows, empty) {
  const row = (tag, cells) => element("tr", "", ...cells.map((cell, at) => element(tag, at < texts ? "text" : "", cell)));
  const shown = rows.length ? [row("th", heads), ...rows.map((cells) => row("td", cells))] : [row("th", [empty])];
  byId(id).replaceChildren(...shown);
}

/** Draws lines on a logarithmic scale, since host and resident grains differ by orders of magnitude.
 * @type {(id: string, lines: Line[], label: (value: number) => string, period: number) => void} */
function chart(id, lines, label, period) {
  const svg = byId(id);
  const [left, right, top, bottom] = [54, svg.clientWidth - 4, 8, svg.clientHeight - 20];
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
  parts.push(shape("text", { x: left, y: bottom + 17 }, `${span(slots * period)} ago`));
  parts.push(shape("text", { x: right, y: bottom + 17, "text-anchor": "end" }, "now"));
  for (const { name, style, values } of lines) {
    const runs = [[]];
    values.forEach((value, at) => (value > 0 ? runs.at(-1).push([x(at), y(Math.log10(value))]) : runs.push([])));
    for (const run of runs.filter((run) => run.length)) {
      const close = style === "area" ? `V${bottom}H${run[0][0]}Z` : "h0";
      parts.push(shape("path", { class: `${name} ${style}`, d: `M${run.join("L")}${close}` }));
    }
  }
  svg.replaceChildren(...parts);
}

/** @type {(snapshot: Object) => void} */
function showSummary({ grains, history, queues, lost }) {
  const { rates, latencies } = history.at(-1);
  const of = (field) => sum(grains.map((row) => row[field]));
  const losses = lost.filter(([, number]) => number > 0);
  const tile = (title, value, note, style = "") =>
    element("div", "tile", element("small", "", title), element("strong", style, value), element("small", "", note));
  const latency = (kind) => {
    const own = latencies[KINDS.indexOf(kind)];
    return tile(`Latency, ${kind}`, time(own?.median), `99th percentile ${time(own?.p99)}`, kind);
  };
  byId("tiles").replaceChildren(
    tile("Turns a second", count(sum(rates)), `${count(of("turns"))} since the start`),
    latency("resident"),
    latency("host"),
    tile("Active grains", count(of("active")), `and ${count(of("cold"))} cold`),
    tile("Waiting messages", count(of("queued") + queues.held + queues.subscribers), `and ${bytes(queues.lane_bytes)} in lanes`),
    tile("Lost messages", count(sum(losses.map(([, number]) => number))),
      losses.map(([cause, number]) => `${count(number)} ${cause}`).join(", ") || "none", losses.length ? "warn" : ""),
  );
}

/** @type {(snapshot: Object) => void} */
function showCharts({ history, period_seconds }) {
  const lines = (style, value) => KINDS.map((name, kind) => ({ name, style, values: history.map((point) => value(point, kind)) }));
  const rate = (point, kind) => point.rates[kind];
  chart("rates", [...lines("area", rate), ...lines("", rate)], count, period_seconds);
  const quantile = (name) => (point, kind) => point.latencies[kind]?.[name];
  chart("latencies", [...lines("dashed", quantile("p99")), ...lines("", quantile("median"))], time, period_seconds);
}

/** @type {(snapshot: Object) => void} */
function showTables({ grains, hottest, topics, members }) {
  const heads = ["Type", "Kind", "Turns/s", "Median", "99th", "Turns", "Active", "Cold", "Paged in / out", "In mailboxes", "Errors"];
  table("grains", heads, 2, grains.map((row) => [
    code(row.name), pill(row.kind, row.kind), count(row.rate), time(row.latency?.median), time(row.latency?.p99),
    count(row.turns), count(row.active),
    ...(row.kind === "host"
      ? [NONE, NONE, count(row.queued), element("span", row.errors ? "warn" : "", count(row.errors))]
      : [count(row.cold), `${count(row.paged_in)} / ${count(row.paged_out)}`, NONE, NONE]),
  ]), "This silo has no grain types.");

  const kindOf = (name) => grains.find((row) => row.name === name).kind;
  table("hottest", ["Type", "Key", "Messages/s", "Share of its type"], 2, hottest.map((hot) => [
    hot.grain, code(hot.key), count(hot.rate), withBar(`${(100 * hot.share).toFixed(1)}%`, hot.share, kindOf(hot.grain)),
  ]), "No grain stands out.");

  const subscribers = ({ subscribers, subscriptions }) => element("span", "", ...subscribers.map(([name, kind]) => pill(name, kind)),
    element("small", "", subscriptions > subscribers.length ? `and ${subscriptions - subscribers.length} more` : subscriptions ? "" : "none"));
  table("topics", ["Topic", "Subscribers", "From host/s", "Queued"], 2,
    topics.busiest.map((topic) => [code(topic.name), subscribers(topic), count(topic.rate), count(topic.queued)]), "No topic is in use.");
  byId("topic-count").textContent = topics.count > topics.busiest.length ? `the busiest ${topics.busiest.length} of ${topics.count}` : "";

  table("members", ["Node", "Address", "Device", "Host shards", "Resident shards"], 3, members.map((member) => [
    element("span", "", code(member.name), " ", member.is_self ? pill("this one", "good") : "", member.leaving ? pill("leaving", "warn") : ""),
    member.address, member.device, count(member.host_shards), count(member.resident_shards),
  ]), "This silo runs alone.");
}

/** @type {(snapshot: Object) => void} */
function showDevice({ device, checkpoints: { stored, failed, last_seconds } }) {
  const [used, total] = device.memory ?? [];
  const facts = [
    ["Device", element("span", "", pill(device.kind, "resident"), device.name)],
    ["No GPU, because", device.why_not_gpu],
    ["GPU memory", total && withBar(`${bytes(used)} of ${bytes(total)}`, used / total, "resident")],
    ["Buffers", bytes(device.buffer_bytes)],
    ["Process memory", device.process_bytes && bytes(device.process_bytes)],
    ["Checkpoints", stored + failed ? `${count(stored)} stored, ${count(failed)} failed; the last took ${time(last_seconds)}` : "none"],
  ];
  byId("device").replaceChildren(...facts.filter(([, fact]) => fact).flatMap(([name, fact]) => [element("dt", "", name), element("dd", "", fact)]));
}

/** @type {(text: string, style: string, cause?: string) => void} */
function showStatus(text, style, cause) {
  Object.assign(byId("status"), { textContent: text, className: `pill ${style}` });
  byId("cause").textContent = cause ?? "";
}

/** @type {(snapshot: Object) => void} */
function show(snapshot) {
  const { health, not_ready, device, uptime_seconds } = snapshot;
  const style = health.status === "failed" ? "bad" : health.cause || not_ready ? "warn" : "good";
  showStatus(not_ready ?? health.status.replace("_", " "), style, health.cause);
  byId("about").textContent = `${device.name} · up ${span(uptime_seconds)}`;
  for (const part of [showSummary, showCharts, showTables, showDevice]) part(snapshot);
}

async function poll() {
  const answer = fetch("snapshot.json", { signal: AbortSignal.timeout(10_000) });
  const snapshot = await answer.then((reply) => reply.json()).catch(() => null);
  document.body.classList.toggle("stale", !snapshot);
  setTimeout(poll, 1000);
  if (!snapshot) showStatus("no answer", "bad");
  // Drawing would end a selection, so that a key could not be copied.
  else if (getSelection().isCollapsed) show(snapshot);
}
poll();
