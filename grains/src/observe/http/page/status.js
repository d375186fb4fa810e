// Asks for snapshots, and says how far the one on the page can be trusted.

/** In milliseconds: between an answer and the next request, */
const PAUSE = 1000;
/** until an answer or a period's figures are late, */
const PATIENCE = 1500;
/** and until a request is given up. A slow link still brings figures, marked between its answers. */
const TIMEOUT = 10_000;

/** Figures are one period apart, and may wait half of one for the device. */
const LONGEST_PERIODS = 1.5;

/** The snapshot on the page, with the times at which it `arrived` and was `taken`. */
let shown = null;
let hasFailed = false;

/** @typedef {{text: string, style: string, cause?: string, isStale?: boolean}} Verdict */

/** What a silo says of itself.
 * @type {(status: Object) => Verdict} */
function ownStatus({ health, not_ready }) {
  const style = health.status === "failed" ? "bad" : health.cause || not_ready ? "warn" : "good";
  return { text: not_ready ?? health.status.replace("on_cpu", "fell back to the CPU"), style, cause: health.cause };
}

/** All that is wrong, the gravest first, or else that the silo is healthy.
 * @type {() => Verdict[]} */
function verdicts() {
  if (!shown) return [hasFailed ? { text: "no answer", style: "bad" } : { text: "connecting", style: "" }];
  const { arrived, taken, period_seconds, database_silent_seconds: silence, members = [] } = shown;
  if (hasFailed || Date.now() - arrived > PAUSE + PATIENCE) {
    return [{ text: "no answer", style: "bad", cause: `The last answer came at ${clock(arrived)}. These figures are old.`, isStale: true }];
  }
  const silent = members.filter((member) => member.is_silent && !member.leaving).map((member) => member.name);
  const all = [
    ownStatus(shown),
    arrived - taken > 1000 * LONGEST_PERIODS * period_seconds + PATIENCE &&
      { text: "figures are late", style: "warn", cause: `The silo answers, but has had no new figures since ${clock(taken)}.`, isStale: true },
    silence != null &&
      { text: "the database is silent", style: "bad", cause: `The database last answered at ${clock(arrived - 1000 * silence)}, and the list of members is as old.` },
    silent.length > 0 &&
      { text: silent.length > 1 ? `${silent.length} nodes are silent` : "a node is silent", style: "warn", cause: `No answer from ${silent.join(", ")}.` },
  ];
  const gravity = ({ style }) => ["bad", "warn", "good"].indexOf(style);
  return all.filter(Boolean).sort((a, b) => gravity(a) - gravity(b));
}

function showStatus() {
  const all = verdicts();
  byId("status").className = `pill ${all[0].style}`;
  show(byId("status"), all[0].text);
  const causes = all.map(({ text, style, cause }, at) => cause ?? (at > 0 && style !== "good" ? `Not ready: ${text}.` : ""));
  show(byId("cause"), ...causes.filter(Boolean).map((cause) => group(cause)));
  document.body.classList.toggle("stale", all.some(({ isStale }) => isStale));
}

/** @type {(snapshot: Object) => void} */
function showSubject({ in_cluster, members = [], device, uptime_seconds, taken }) {
  const name = members.find((member) => member.is_self)?.name;
  const whose = !in_cluster ? "Figures" : name ? `Figures of ${name} alone,` : "Figures of this client alone,";
  show(byId("about"), `${whose} at ${clock(taken)} · ${device.name} · up ${span(uptime_seconds)}`);
  document.title = name ? `${name} · warpgrain` : "warpgrain";
}

async function poll() {
  try {
    const snapshot = await (await fetch("snapshot.json", { signal: AbortSignal.timeout(TIMEOUT) })).json();
    snapshot.arrived = Date.now();
    snapshot.taken = snapshot.arrived - 1000 * snapshot.age_seconds;
    showSections(snapshot);
    showSubject(snapshot);
    [shown, hasFailed] = [snapshot, false];
  } catch (error) {
    hasFailed = true;
    console.warn(error);
  }
  setTimeout(poll, PAUSE);
  showStatus();
}

// The status has a clock of its own, since a frozen silo gives neither an answer nor an error.
setInterval(showStatus, 250);
// Browsers slow the timers of a hidden page.
document.addEventListener("visibilitychange", showStatus);
addEventListener("resize", () => shown && showSections(shown));
poll();
