// What a coding agent has done in a thread: its checks, its changed files and its background jobs.

import { badge, capped, card, code, el, muted, readout, table } from "./dom.js";
import { count, counted } from "./format.js";

const TONES = { passed: "good", failed: "alarm", unknown: "warning", running: "in_progress" };

/** A card with nothing to show is left out. */
export function workCards({ checks = [], files = [], files_total: total, jobs = [] }) {
  return [
    checks.length > 0 && checksCard(checks),
    files.length > 0 && filesCard(files, total),
    jobs.length > 0 && jobsCard(jobs),
  ];
}

function checksCard(checks) {
  const named = ({ command, failing }) =>
    el("div", {}, code(command), failing.length > 0 && muted(failing.join(", ")));
  const columns = [
    ["Command", named],
    ["Outcome", ({ outcome }) => badge(outcome, TONES[outcome])],
    ["Step", ({ step }) => count(step), "figure"],
    ["Edits since", (check) => count(check.edits_since), "figure"],
  ];
  return card("Checks", null, table(columns, checks));
}

function filesCard(files, total) {
  const rows = table([["Newest first", (path) => code(path)]], files);
  const older = total > files.length && muted(`And ${count(total - files.length)} more.`);
  return card("Files", readout(`${counted(total, "file")} changed`), capped("files", rows), older);
}

function jobsCard(jobs) {
  const columns = [
    ["Job", ({ id, command }) => code(command ?? id)],
    ["Status", jobBadge],
    ["Step", ({ step }) => count(step), "figure"],
  ];
  return card("Jobs", null, table(columns, jobs));
}

function jobBadge({ status, exit_code: exitCode }) {
  if (exitCode != null) return badge(`exited ${exitCode}`, exitCode ? "alarm" : "");
  return badge(status === "running" ? "not seen to end" : status, TONES[status]);
}
