// The section on the user's last run, which says what `pretune last` does.

const NO_TIME = {
  not_tuned: "not tuned yet",
  provisional: "provisional, not tuned yet",
  unmeasured: "unmeasured",
  no_answer: "no result from a daemon",
};

const signedTime = (ms) => (ms === null ? "-" : (ms < 0 ? "-" : "") + milliseconds(Math.abs(ms)));

function whatRan({ ran, algo, state }) {
  const kernel = [ran === "library" ? "library's choice" : ran, algo].filter(Boolean).join(": ");
  return NO_TIME[state] ? `${kernel} (${NO_TIME[state]})` : kernel;
}

function savingOf(run) {
  if (!run.compared_calls) return "No call has both times measured, so the GPU time saved is not known.";
  const part = run.compared_calls < run.calls
    ? ` That is for the ${count(run.compared_calls)} of the calls that have both times measured.` : "";
  return `pretune ${run.saved_ms < 0 ? "lost" : "saved"} ${milliseconds(Math.abs(run.saved_ms))} ` +
    `of GPU time: ${milliseconds(run.our_ms)} against ${milliseconds(run.library_ms)} ` +
    `with the library's choices.${part}`;
}

function linesTable(lines) {
  const headings = [["Cost", "number"], ["Calls", "number"], ["Library", "number"],
    ["Ours", "number"], ["Saved", "number"], ["What ran", ""], ["Problem", ""]];
  return headedTable(headings, lines.map((line) => html("tr", {},
    barCell(signedTime(line.cost_ms), line.cost_ms / lines[0].cost_ms), cell("number", count(line.calls)),
    cell("number", microseconds(line.library_time_us)), cell("number", microseconds(line.time_us)),
    cell("number", signedTime(line.saved_ms)), cell("code", whatRan(line)),
    cell("text", brief(line.problem)))));
}

function drawLastRun(run) {
  const facts = [run.gpu, `ran for ${milliseconds(run.duration_ms)}`,
    `ended ${moment(run.ended_unix_ms, { ...DAY, ...CLOCK })}`, `calls: ${count(run.calls)}`,
    `problems: ${run.unlisted_calls ? "more than " : ""}${count(run.problems)}`];
  const notes = [
    run.line_count > run.lines.length &&
      `These are the ${run.lines.length} costliest of ${count(run.line_count)} lines.`,
    run.unlisted_calls &&
      `The run had too many problems to list, and ${count(run.unlisted_calls)} of its calls are in no line.`,
    "The times of a call were measured when its problem was tuned, not during this run.",
    "Calls that are replayed from a CUDA graph cannot be counted."];
  byId("last-run").hidden = false;
  byId("last-run").append(html("p", { class: "command" }, run.command ?? ""),
    note(facts.filter(Boolean).join(" \u00b7 ")), html("p", { class: "saving" }, savingOf(run)),
    html("div", { class: "wide" }, run.lines.length ? linesTable(run.lines) : []),
    note(notes.filter(Boolean).join(" ")));
}

if (data.last_run) drawLastRun(data.last_run);
