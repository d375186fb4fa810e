// What the page shows of a snapshot. A new section is a function, and a row of SECTIONS.

const KINDS = ["host", "resident"];

/** @typedef {(snapshot: Object, width: number) => Content} Draw */

/** @type {(snapshot: Object) => HTMLElement[]} */
function tiles({ grains, history, queues, lost }) {
  const { rates, latencies } = history.at(-1);
  const of = (field) => sum(grains.map((row) => row[field]));
  const losses = lost.filter(([, number]) => number > 0);
  const tile = (title, value, note, style = "") =>
    element("div", "tile", small(title), element("strong", style, value), small(note));
  const latency = (kind) => {
    const own = latencies[KINDS.indexOf(kind)];
    return tile(`Latency, ${kind}`, time(own?.median), `99th percentile ${time(own?.p99)}`, kind);
  };
  return [
    tile("Turns a second", count(sum(rates)), `${count(of("turns"))} since the start`),
    latency("resident"),
    latency("host"),
    tile("Active grains", count(of("active")), `and ${count(of("cold"))} cold`),
    tile("Waiting messages", count(of("queued") + queues.held + queues.subscribers), `and ${bytes(queues.lane_bytes)} in lanes`),
    tile("Lost messages", count(sum(losses.map(([, number]) => number))),
      losses.map(([cause, number]) => `${count(number)} ${cause}`).join(", ") || "none", losses.length ? "warn" : ""),
  ];
}

/** A line for each kind of grain.
 * @type {(snapshot: Object, style: string, value: (point: Object, kind: number) => number) => Line[]} */
const lines = ({ history }, style, value) =>
  KINDS.map((kind, at) => ({ kind, style, values: history.map((point) => value(point, at)) }));

/** @type {Draw} */
function rateChart(snapshot, width) {
  const drawn = ["area", ""].flatMap((style) => lines(snapshot, style, (point, kind) => point.rates[kind]));
  return chart("Turns a second over time", drawn, count, snapshot, width);
}

/** @type {Draw} */
function latencyChart(snapshot, width) {
  const of = (style, name) => lines(snapshot, style, (point, kind) => point.latencies[kind]?.[name]);
  return chart("Latency over time", [...of("dashed", "p99"), ...of("", "median")], time, snapshot, width);
}

/** @type {Draw} */
function grainTable({ grains }) {
  const heads = ["Type", "Kind", "Turns/s", "Median", "99th", "Turns", "Active", "Cold", "Paged in / out", "In mailboxes", "Errors"];
  const cells = (row) => [
    code(row.name), pill(row.kind, row.kind), count(row.rate), time(row.latency?.median), time(row.latency?.p99),
    count(row.turns), count(row.active),
    ...(row.kind === "host"
      ? [null, null, count(row.queued), element("span", row.errors ? "warn" : "", count(row.errors))]
      : [count(row.cold), `${count(row.paged_in)} / ${count(row.paged_out)}`, null, null]),
  ];
  return table(heads, 2, grains.map((row) => ({ key: row.name, cells: cells(row) })), "This silo has no grain types.");
}

/** @type {Draw} */
function hottestTable({ grains, hottest }) {
  const kindOf = (name) => grains.find((row) => row.name === name).kind;
  const row = ({ grain, key, rate, share }) => ({
    key: `${grain} ${key}`,
    cells: [named("span", "", grain), code(key), count(rate), withBar(`${(100 * share).toFixed(1)}%`, share, kindOf(grain))],
  });
  return table(["Type", "Key", "Messages/s", "Share of its type"], 2, hottest.map(row), "No grain stands out.");
}

/** @type {Draw} */
function topicTable({ topics, in_cluster }) {
  const row = ({ name, subscribers, subscriptions, rate, queued }) => {
    const rest = subscriptions > subscribers.length ? `and ${subscriptions - subscribers.length} more` : subscriptions ? "" : "none";
    const shown = group(...subscribers.map(([name, kind]) => pill(name, kind)), small(rest));
    return { key: name, cells: [code(name), shown, count(rate), count(queued)] };
  };
  const heads = ["Topic", in_cluster ? "Streams here" : "Subscribers", "Published/s", "Queued"];
  return table(heads, 2, topics.busiest.map(row), "No topic is in use.");
}

/** @type {Draw} */
function deadLetterTable({ dead_letters: { oldest } }) {
  const row = ({ grain, key, method, cause, count: messages }, at) =>
    ({ key: at, cells: [code(grain), code(key), code(method), cause, count(messages)] });
  return table(["Grain", "Key", "Method", "Cause", "Messages"], 4, oldest.map(row), "There is none.");
}

/** @type {Draw} */
function deviceFacts({ device, checkpoints: { stored, failed, last_seconds } }) {
  const [used, total] = device.memory ?? [];
  const serves = device.lost !== device.name;
  const facts = [
    ["Device", serves && group(pill(device.kind, "resident"), device.name)],
    ["Lost device", device.lost && group(pill("failed", "bad"), device.lost)],
    ["No GPU, because", device.why_not_gpu],
    ["GPU memory", total && withBar(`${bytes(used)} of ${bytes(total)}`, used / total, "resident")],
    ["Buffers", bytes(device.buffer_bytes)],
    ["Process memory", device.process_bytes && bytes(device.process_bytes)],
    ["Checkpoints", stored + failed ? `${count(stored)} stored, ${count(failed)} failed; the last took ${time(last_seconds)}` : "none"],
  ];
  return element("dl", "", ...facts.filter(([, fact]) => fact).flatMap(([name, fact]) => [element("dt", "", name), element("dd", "", fact)]));
}

/** @type {(member: Object, arrived: number) => Content} */
function memberStatus({ status, is_silent, answer_seconds, leaving }, arrived) {
  if (is_silent) {
    return group(pill("no answer", leaving ? "warn" : "bad"), small(status ? `since ${clock(arrived - 1000 * answer_seconds)}` : "so far"));
  }
  if (leaving) return pill("leaving", "warn");
  if (!status) return small("not asked yet");
  const { text, style } = ownStatus(status);
  return pill(style === "good" ? "ready" : text, style);
}

/** @type {(member: Object) => Content} */
function memberPage({ is_self, page, status }) {
  if (is_self) return "this page";
  if (page) return having(named("a", "", page), { href: `http://${page}/` });
  return status && small(status.dashboard ? `${status.dashboard} on its machine` : "none");
}

/** @type {Draw} */
function memberTable({ members = [], in_cluster, arrived }) {
  const order = new Intl.Collator("en", { numeric: true }).compare;
  const row = (member) => ({
    key: `${member.name} ${member.address}`,
    cells: [
      code(member.name), memberStatus(member, arrived), memberPage(member), named("span", "", member.address), member.device,
      count(member.host_shards), count(member.resident_shards),
    ],
  });
  const rows = members.map(row).sort((a, b) => order(a.key, b.key));
  const heads = ["Node", "Status", "Dashboard", "Address", "Device", "Host shards", "Resident shards"];
  return table(heads, 5, rows, in_cluster ? "The cluster has no node." : "This silo runs alone.");
}

const COLOURS = [["resident", "resident"], ["host", "host"]];

/** In the order of the page. A `wide` one takes both columns, and `note` stands beside the title.
 * @type {{id: string, title: string, draw: Draw, wide?: boolean, note?: (snapshot: Object) => Content}[]} */
const SECTIONS = [
  { id: "rates", title: "Turns a second", draw: rateChart, note: () => legend(...COLOURS) },
  { id: "latencies", title: "Latency", draw: latencyChart,
    note: () => legend(...COLOURS, ["median", "line"], ["99th percentile", "line dashed"]) },
  { id: "grains", title: "Grain types", draw: grainTable, wide: true },
  { id: "hottest", title: "Hottest grains", draw: hottestTable,
    note: ({ in_cluster }) => small(`sampled from what ${in_cluster ? "this node sends or serves" : "the host sends"}`) },
  { id: "topics", title: "Topics", draw: topicTable,
    note: ({ topics }) => small(topics.count > topics.busiest.length ? `the busiest ${topics.busiest.length} of ${topics.count}` : "") },
  { id: "dead-letters", title: "Dead letters", draw: deadLetterTable, wide: true,
    note: ({ dead_letters: { count: all } }) => all ? pill(`${count(all)} in all`, "warn") : "" },
  { id: "members", title: "Cluster members", draw: memberTable, wide: true },
  { id: "device", title: "Device and store", draw: deviceFacts, wide: true },
];

/** @type {(snapshot: Object) => void} */
function showSections(snapshot) {
  if (!byId("tiles")) {
    const frame = ({ id, wide }) => element("section", wide ? "wide" : "", element("h2", ""), having(element("div", ""), { id }));
    byId("sections").append(having(element("div", ""), { id: "tiles" }), ...SECTIONS.map(frame));
  }
  show(byId("tiles"), ...tiles(snapshot));
  for (const { id, title, draw, note } of SECTIONS) {
    const body = byId(id);
    show(body.previousSibling, title, note?.(snapshot) ?? "");
    show(body, draw(snapshot, body.clientWidth));
    body.classList.remove("stacked");
    body.classList.toggle("stacked", body.scrollWidth > body.clientWidth);
  }
}
