// The short lists, and the searchable table of entries with their candidates.

const PAGE_ROWS = 100;
const LONGEST_PROBLEM = 240;

const cell = (kind, ...content) => html("td", { class: kind }, ...content);
const barCell = (text, share) =>
  html("td", { class: "number bar", style: `--share: ${100 * Math.min(share || 0, 1)}%` }, text);
const headedTable = (headings, rows) => html("table", {},
  html("thead", {}, html("tr", {}, headings.map(([name, kind]) => html("th", { class: kind }, name)))),
  html("tbody", {}, rows));

// The words that every convolution has would hide those that differ.
function brief(problem) {
  const text = problem.replace(/ (pad=0|stride=1|dilation=1|groups=1)(?= |$)/g, "");
  return text.length > LONGEST_PROBLEM ? `${text.slice(0, LONGEST_PROBLEM)}\u2026` : text;
}

function drawList(id, items, valueOf, show, nameOf, emptyNote) {
  const most = Math.max(...items.map(valueOf));
  const rows = items.map((item) =>
    html("tr", {}, barCell(show(valueOf(item)), valueOf(item) / most), cell("text", nameOf(item))));
  byId(id).append(rows.length ? html("table", {}, html("tbody", {}, rows)) : note(emptyNote));
}

const resultOf = (e) =>
  [e.exhaustive ? "exhaustive" : e.measured ? "measured" : "unmeasured",
    e.noisy && "noisy", e.pinned && "pinned"].filter(Boolean).join(", ");
const algoOf = (e) => e.algo ?? "(refused)";

function candidateRow(candidate, entry, slowest) {
  const knobs = Object.entries(candidate.knobs).map((knob) => knob.join("=")).join(" ");
  const isRanked = candidate.outcome === "ranked";
  const isFirst = isRanked && candidate === entry.candidates[0];
  const verdict = !isRanked ? [candidate.outcome, candidate.reason].filter(Boolean).join(": ")
    : isFirst ? (candidate.pinned ? "pinned" : "first")
    : candidate.time_us ? `${times(candidate.time_us / entry.time_us)} the time` : "";
  return html("tr", isRanked ? {} : { class: "lost" }, cell("code", candidate.algo),
    barCell(microseconds(candidate.time_us), candidate.time_us / slowest),
    cell("number", bytes(candidate.workspace_bytes)), cell("number", candidate.library_rank ?? "-"),
    cell("", verdict), cell("text", [knobs, ...candidate.notes].filter(Boolean).join(" \u00b7 ")));
}

function detailsRow(entry) {
  const slowest = Math.min(Math.max(...entry.candidates.map((c) => c.time_us)), 4 * entry.time_us);
  const headings = [["Candidate", ""], ["Time", "number"], ["Workspace", "number"],
    ["Library's rank", "number"], ["Verdict", ""], ["Knobs and notes", ""]];
  const table = headedTable(headings, entry.candidates.map((c) => candidateRow(c, entry, slowest)));
  const made = moment(entry.created_unix_ms, { ...DAY, ...CLOCK });
  return html("tr", { class: "details" }, html("td", { colspan: COLUMNS.length },
    note(entry.problem),
    note(`${environment(entry.environment)}; made ${made}; ${bytes(entry.plan_bytes)} of plans`),
    entry.candidates.length ? table : note(entry.refusal)));
}

const COLUMNS = [
  { name: "Problem", kind: "text", value: (e) => e.problem, show: brief },
  { name: "Winner", kind: "code", value: algoOf, show: String },
  { name: "Time", kind: "number", value: (e) => e.time_us, show: microseconds },
  { name: "Speed-up", kind: "number", value: (e) => e.gain, show: times },
  { name: "Workspace", kind: "number", value: (e) => e.workspace_bytes, show: bytes },
  { name: "Hits", kind: "number", value: (e) => e.hits, show: count },
  { name: "Tuning", kind: "number", value: (e) => e.tuning_ms, show: milliseconds },
  { name: "Result", kind: "", value: resultOf, show: String },
];
const view = { column: COLUMNS[5], descending: true, rows: PAGE_ROWS };

function entryRow(entry) {
  const [problem, ...rest] = COLUMNS.map((c) => c.show(c.value(entry)));
  const button = html("button", { "aria-expanded": false }, problem);
  const row = html("tr", { class: "entry" }, cell("text", button),
    rest.map((text, i) => cell(COLUMNS[i + 1].kind, text)));
  row.addEventListener("click", () => {
    const wasOpen = button.getAttribute("aria-expanded") === "true";
    button.setAttribute("aria-expanded", !wasOpen);
    if (wasOpen) row.nextSibling.remove();
    else row.after(detailsRow(entry));
  });
  return row;
}

const collator = new Intl.Collator("en", { numeric: true });

// What has no value comes last, whichever way round.
function compareEntries(a, b) {
  const [x, y] = [a, b].map(view.column.value);
  if (x === null || y === null) return (x === null) - (y === null);
  return (view.descending ? -1 : 1) * (typeof x === "number" ? x - y : collator.compare(x, y));
}

function drawEntries() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const found = data.entries.filter((e) => words.every((word) => e.searched.includes(word)));
  const rows = found.sort(compareEntries).slice(0, view.rows).map(entryRow);
  const cut = data.entry_count > data.entries.length
    ? `, the most used of ${count(data.entry_count)}` : "";
  byId("entries").tBodies[0].replaceChildren(...rows);
  byId("more").hidden = found.length <= view.rows;
  byId("found").textContent = `${count(found.length)} of ${count(data.entries.length)} entries${cut}.` +
    (found.length ? " Choose one to see its candidates." : "");
  for (const c of COLUMNS) {
    c.heading.setAttribute("aria-sort",
      c !== view.column ? "none" : view.descending ? "descending" : "ascending");
  }
}

function setUpEntries() {
  for (const e of data.entries) {
    e.searched = [e.problem, algoOf(e), resultOf(e), environment(e.environment)].join(" ").toLowerCase();
  }
  for (const c of COLUMNS) {
    c.heading = html("th", { class: c.kind === "number" ? c.kind : "" }, html("button", {}, c.name));
    c.heading.addEventListener("click", () => {
      view.descending = c === view.column ? !view.descending : c.kind === "number";
      view.column = c;
      drawEntries();
    });
  }
  byId("entries").tHead.append(html("tr", {}, COLUMNS.map((c) => c.heading)));
  byId("search").addEventListener("input", () => {
    view.rows = PAGE_ROWS;
    drawEntries();
  });
  byId("more").addEventListener("click", () => {
    view.rows *= 2;
    drawEntries();
  });
  drawEntries();
}

const problemOf = (e) => brief(e.problem);
drawList("to-tune", data.to_tune, (e) => e.tuning_ms, milliseconds, problemOf, "There are no entries.");
drawList("to-run", data.to_run, (e) => e.time_us, microseconds, problemOf, "No entry was measured on a GPU.");
drawList("misses", data.stats.frequent_misses, (m) => m.misses, count,
  (m) => problemOf(m) + (m.cached ? "" : " (still not cached)"), "There have been no misses.");
drawList("reasons", Object.entries(data.stats.stepped_aside), (r) => r[1], count, (r) => r[0], "It has not.");
setUpEntries();
