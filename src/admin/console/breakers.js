// The Breakers page, which lists the circuit breakers and can force or release them.
import { sendChange, reportChange } from "./api.js";
import { createResourceLink } from "./columns.js";
import { renderRule } from "./describe.js";
import { createActionButton, showDialog, createBadge, createElement } from "./dom.js";
import { createListing } from "./table.js";

/** @param {string} state "open", "closed" or "release" @param {Breaker} breaker */
async function overrideBreaker(state, { resource, index }) {
  if (state === "release") {
    return reportChange(
      sendChange("POST", "breakers/release", { resource, index }),
      "The breaker follows its rule again.",
    );
  }
  const warning = createElement(
    "p",
    {},
    `Every call of ${resource} will be blocked until the breaker is released.`,
  );
  if (state === "open" && !(await showDialog("Force the breaker open?", [warning], "Force open")))
    return;
  return reportChange(
    sendChange("POST", "breakers/force", { resource, index, state }),
    `The breaker is forced ${state}.`,
  );
}

/** @returns {View} */
export const createBreakersView = () =>
  createListing({
    label: "Breakers",
    path: "breakers",
    list: "breakers",
    key: (/** @type {Breaker} */ breaker) => `${breaker.index} ${breaker.resource}`,
    empty: "No breakers. Each degrade rule defines one.",
    columns: [
      { title: "Resource", renderCell: (breaker) => createResourceLink(breaker.resource) },
      {
        title: "State",
        renderCell: ({ state, forced }) => [
          createBadge(state, { closed: "good", open: "bad" }[state] ?? "warn"),
          forced && createBadge("forced", "warn"),
        ],
      },
      { title: "Rule", renderCell: (breaker) => renderRule(breaker.rule) },
      {
        title: "Actions",
        numeric: true,
        renderCell: ({ forced }) =>
          forced
            ? createActionButton("release", "Release")
            : [
                createActionButton("open", "Force open"),
                createActionButton("closed", "Force closed"),
              ],
      },
    ],
    onAction: overrideBreaker,
  });
