// The totals and the two charts. Text from the data only ever becomes text nodes.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const note = (text) => html("p", { class: "note" }, text);

function inUnits(value, units) {
  if (value === null) return "-";
  const [size, name] = units.findLast(([least]) => value >= least) ?? units[0];
  const scaled = value / size;
  return `${scaled.toFixed(scaled < 100 && name !== "B" ? 1 : 0)} ${name}`;
}
const TIMES = [[1, "\u00b5s"], [1e3, "ms"], [1e6, "s"], [6e7, "min"], [36e8, "h"]];
const microseconds = (us) => inUnits(us, TIMES);
const milliseconds = (ms) => (ms ? microseconds(1e3 * ms) : "0 s");
const bytes = (n) => inUnits(n, [[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"]]);
const count = (n) => n.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const times = (gain) => (gain === null ? "-" : `${gain.toFixed(2)}\u00d7`);
const DAY = { month: "short", day: "numeric" };
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const moment = (ms, parts) => new Date(ms).toLocaleString("en", parts);
const environment = (e) =>
  `${e.gpu}${e.profile ? " (a profile)" : ""}, cuDNN ${e.cudnn_version}, ` +
  `cuBLASLt ${e.cublaslt_version}`;

function drawTotals({ stats }) {
  const made = `${moment(data.now, { year: "numeric", ...DAY, ...CLOCK })}, by pretune ${data.version}`;
  const from = stats.counted_from_unix_ms;
  const counted = from ? [`counted from ${moment(from, { ...DAY, ...CLOCK })}`] : [];
  byId("origin").textContent =
    [made, ...counted, ...stats.environments.map(environment)].join(" \u00b7 ");
  const totals = [
    ["Entries", count(stats.entries), `${count(stats.bans)} banned candidates`],
    ["Hit rate", stats.hits + stats.misses ? percent(stats.hit_rate) : "-",
      `${count(stats.hits)} hits, ${count(stats.misses)} misses`],
    ["Spent on tuning", milliseconds(stats.tuning_ms), `in ${count(stats.jobs)} jobs`],
    [
      stats.estimated_gain_ms < 0 ? "Time lost" : "Time gained",
      milliseconds(Math.abs(stats.estimated_gain_ms)),
      "an estimate, against stock",
    ],
    ["Over the heuristic", times(stats.gain),
      stats.compared ? `geometric mean; at most ${times(stats.best_gain)}` : "nothing is measured"],
  ];
  for (const [name, figure, detail] of totals) {
    byId("totals").append(html("div", {}, html("dt", {}, name),
      html("dd", { class: "figure" }, figure), html("dd", { class: "note" }, detail)));
  }
}

const PLOT = { width: 620, height: 190, left: 42, right: 612, top: 16, bottom: 168 };
const heightOf = (share) => share * (PLOT.bottom - PLOT.top);
const label = (x, y, text, anchor = "middle") => svg("text", { x, y, "text-anchor": anchor }, text);
const chart = (name, ...parts) =>
  svg("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": name }, ...parts);

// From the share `low` of the plot's height to the share `high`.
const column = (x, width, low, high, kind, title) =>
  svg("rect", { x, width, y: PLOT.bottom - heightOf(high), height: heightOf(high - low), class: kind },
    svg("title", {}, title));

function drawTimeline({ timeline, period_ms }) {
  if (!timeline.length) return byId("timeline").append(note("There have been no requests."));
  const unit = { 6e4: "minute", 36e5: "hour" }[period_ms] ?? "day";
  const first = timeline[0].start;
  const slots = (timeline.at(-1).start - first) / period_ms + 1;
  const step = (PLOT.right - PLOT.left) / slots;
  const width = Math.min(0.85 * step, 64);
  const centre = (slot) => PLOT.left + (slot + 0.5) * step;
  const parts = { minute: CLOCK, hour: { ...DAY, ...CLOCK }, day: { ...DAY, timeZone: "UTC" } }[unit];

  const grid = [0, 0.5, 1].flatMap((share) => {
    const y = PLOT.bottom - heightOf(share);
    return [svg("line", { x1: PLOT.left, x2: PLOT.right, y1: y, y2: y }),
      label(PLOT.left - 6, y + 4, `${100 * share}%`, "end")];
  });
  const columns = timeline.flatMap(({ start, hits, misses }) => {
    const x = centre((start - first) / period_ms) - width / 2;
    const rate = hits / (hits + misses);
    const title = `${moment(start, parts)}: ${percent(rate)} of ${count(hits + misses)} requests`;
    return [column(x, width, 0, rate, "good", title), column(x, width, rate, 1, "bad", title)];
  });
  const ticks = [...new Set([1, 3, 5, 7].map((n) => Math.floor((n * slots) / 8)))].map((slot) =>
    label(centre(slot), PLOT.bottom + 16, moment(first + slot * period_ms, parts)));
  byId("timeline-note").textContent =
    `Hits in blue and misses in orange, for each ${unit} that had requests.`;
  byId("timeline").append(chart("Hit rate over time", grid, columns, ticks));
}

function drawGains({ bins }) {
  const most = Math.max(...bins.map((bin) => bin.count));
  if (!most) return byId("gains").append(note("No entry was measured on a GPU."));
  const step = PLOT.width / bins.length;
  const parts = bins.flatMap((bin, i) => {
    const end = bins[i + 1]?.start;
    const name = !i ? `< ${end}\u00d7` : !end ? `\u2265 ${bin.start}\u00d7` : `${bin.start}\u2013${end}`;
    const kind = bin.start > 1 ? "good" : i ? "plain" : "bad";
    const x = (i + 0.5) * step;
    return [column(x - 0.42 * step, 0.84 * step, 0, bin.count / most, kind, `${name}: ${bin.count}`),
      label(x, PLOT.bottom - heightOf(bin.count / most) - 4, count(bin.count)),
      label(x, PLOT.bottom + 16, name)];
  });
  const floor = svg("line", { x1: 0, x2: PLOT.width, y1: PLOT.bottom, y2: PLOT.bottom });
  byId("gains").append(chart("Entries by speed-up", floor, parts));
}

drawTotals(data);
drawTimeline(data);
drawGains(data);
