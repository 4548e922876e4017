// The Service page: the state of the rule sources and the token backend, and the runtime switches.
import { sendChange, fetchJson, reportChange } from "./api.js";
import {
  createActionButton,
  showDialog,
  createBadge,
  createButton,
  formatTime,
  createElement,
  renderNumber,
  createMutedText,
  syncChildren,
} from "./dom.js";
import { createListing, createTable } from "./table.js";

/** @param {boolean} enabled */
async function setEnabled(enabled) {
  const warning = createElement(
    "p",
    {},
    "No rule will block or delay any call until enforcement is turned on again.",
  );
  if (!enabled && !(await showDialog("Stop enforcing rules?", [warning], "Stop enforcing"))) return;
  await reportChange(
    sendChange("PUT", "enabled", { enabled }),
    enabled ? "Rules are enforced." : "Rules are not enforced.",
  );
}

/** @type {TableOptions<Source>} */
const sourceTableOptions = {
  label: "Sources",
  key: (source) => source.name,
  empty: "The service watches no source, so its rules cannot be edited here.",
  columns: [
    {
      title: "Source",
      renderCell: (source) => [
        createElement("span", { class: "name" }, source.name),
        createBadge(source.type),
        createBadge(source.writable ? "writable" : "read-only"),
      ],
    },
    {
      title: "State",
      renderCell: ({ state }) => createBadge(state, state === "ok" ? "good" : "bad"),
    },
    { title: "Rules", numeric: true, renderCell: (source) => renderNumber(source.rules) },
    { title: "Errors", numeric: true, renderCell: (source) => renderNumber(source.errors, "bad") },
    {
      title: "Loaded",
      renderCell: ({ loadedAt }) => (loadedAt ? formatTime(loadedAt) : createMutedText("never")),
    },
    {
      title: "Last error",
      renderCell: ({ lastError, failedAt }) =>
        lastError ? [createMutedText(`${formatTime(failedAt)} `), lastError] : createMutedText("–"),
    },
  ],
};

/** @type {TableOptions<Cluster>} */
const clusterTableOptions = {
  label: "Token backend",
  key: (cluster) => cluster.backend,
  empty: "The service has no token backend, and no rule in cluster mode.",
  columns: [
    {
      title: "Backend",
      renderCell: ({ backend }) => createElement("span", { class: "name" }, backend),
    },
    {
      title: "State",
      renderCell: ({ degraded }) =>
        degraded ? createBadge("degraded", "bad") : createBadge("healthy", "good"),
    },
    { title: "Members", numeric: true, renderCell: ({ members }) => renderNumber(members) },
    { title: "Rules", numeric: true, renderCell: ({ rules }) => renderNumber(rules) },
    {
      title: "Round trips",
      numeric: true,
      renderCell: ({ roundTrips }) => renderNumber(roundTrips),
    },
    {
      title: "Fallbacks",
      numeric: true,
      renderCell: ({ fallbacks }) => renderNumber(fallbacks, "bad"),
    },
    { title: "Last error", renderCell: ({ lastError }) => lastError || createMutedText("–") },
  ],
};

/** @returns {View} */
export function createServiceView() {
  const sources = createTable(sourceTableOptions);
  const backend = createTable(clusterTableOptions);
  const switches = createListing({
    label: "Switches",
    path: "switches",
    list: "switches",
    key: (/** @type {Switch} */ row) => row.key,
    empty: "No switches. A rule with a runtime key defines one.",
    columns: [
      { title: "Key", renderCell: (row) => createElement("span", { class: "name" }, row.key) },
      {
        title: "Position",
        numeric: true,
        renderCell: (row) =>
          ["on", "off", "default"].map((position) =>
            createActionButton(
              position,
              position,
              position === row.position ? "small primary" : "small",
            ),
          ),
      },
    ],
    onAction: (position, { key }) =>
      reportChange(
        sendChange("PUT", `switches/${encodeURIComponent(key)}`, { position }),
        `${key} is ${position}.`,
      ),
  });

  let enabled = true;
  const enforcementButton = createButton("", () => setEnabled(!enabled));
  const versionText = createElement("span", { class: "muted" });
  return {
    element: createElement(
      "div",
      {},
      createElement(
        "section",
        { class: "card" },
        createElement(
          "div",
          { class: "bar" },
          createElement("h2", {}, "Service"),
          versionText,
          createElement("span", { class: "gap" }),
          enforcementButton,
        ),
      ),
      createElement(
        "section",
        { class: "card" },
        createElement("div", { class: "bar" }, createElement("h2", {}, "Sources")),
        sources.element,
      ),
      createElement(
        "section",
        { class: "card" },
        createElement("div", { class: "bar" }, createElement("h2", {}, "Token backend")),
        backend.element,
      ),
      switches.element,
    ),
    async refresh(status) {
      const { cluster, dashboard } = status;
      backend.show(cluster.backend === "none" && cluster.rules === 0 ? [] : [cluster]);
      enabled = status.enabled;
      enforcementButton.textContent = enabled ? "Stop enforcing rules" : "Enforce rules";
      syncChildren(
        versionText,
        createElement(
          "span",
          {},
          `libsentinel ${status.version}`,
          dashboard &&
            ` · dashboard ${dashboard.host}: ${dashboard.registered ? "registered" : dashboard.error || "connecting"}`,
        ),
      );
      const [reply] = await Promise.all([fetchJson("sources"), switches.refresh()]);
      sources.show(reply.sources);
    },
  };
}
