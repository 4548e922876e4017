// The columns that several tables share.
import { createElement, renderNumber, formatMilliseconds, createMutedText } from "./dom.js";

/**
 * Returns a link to the charts of the resource `name`.
 * @param {string} name
 */
export const createResourceLink = (name) =>
  createElement("a", { class: "name", href: `#resources/${encodeURIComponent(name)}` }, name);

/**
 * Renders the percentage of the last minute's calls that were blocked.
 * @param {TrafficCounts} minute
 */
function renderBlockedShare({ passes, blocks }) {
  if (blocks === 0) return createMutedText("0%");
  const percent = Math.max(1, Math.round((100 * blocks) / (passes + blocks)));
  return [
    createElement("progress", { max: "100", value: `${percent}`, "aria-hidden": "true" }),
    createElement("span", { class: "share" }, `${percent}%`),
  ];
}

/** @type {Column<TrafficRow>[]} */
export const trafficColumns = [
  {
    title: "Passed/s",
    sort: "passes",
    numeric: true,
    renderCell: (row) => renderNumber(row.second.passes),
  },
  {
    title: "Blocked/s",
    sort: "blocks",
    numeric: true,
    renderCell: (row) => renderNumber(row.second.blocks, "bad"),
  },
  {
    title: "Errors/s",
    sort: "errors",
    numeric: true,
    renderCell: (row) => renderNumber(row.second.errors, "warn"),
  },
  {
    title: "Response",
    sort: "response",
    numeric: true,
    renderCell: (row) =>
      row.second.completions ? formatMilliseconds(row.second.responseMs) : createMutedText("–"),
  },
  {
    title: "In flight",
    sort: "inFlight",
    numeric: true,
    renderCell: (row) => renderNumber(row.inFlight),
  },
  {
    title: "Calls, 1 min",
    sort: "calls",
    numeric: true,
    renderCell: (row) => renderNumber(row.minute.passes + row.minute.blocks),
  },
  { title: "Blocked, 1 min", numeric: true, renderCell: (row) => renderBlockedShare(row.minute) },
];
