// The Resources page: charts for one resource or for all, above the table of resources.
import { ApiError, fetchJson } from "./api.js";
import { createChart } from "./chart.js";
import { trafficColumns } from "./columns.js";
import {
  createActionButton,
  createBadge,
  createButton,
  createElement,
  renderNumber,
  formatMilliseconds,
  formatNumber,
} from "./dom.js";
import { editRule } from "./rule_form.js";
import { createListing, createTable } from "./table.js";

/** Returns the resource in the URL fragment, or "" for all resources. */
const getSelectedResource = () => decodeURIComponent(location.hash.split("/")[1] ?? "");

/** @param {string} name */
function selectResource(name) {
  location.hash = name ? `resources/${encodeURIComponent(name)}` : "resources";
}

/** Creates the tables of the selected resource's origins and hot values. */
function createDetailTables() {
  /** @type {TableOptions<TrafficRow>} */
  const originTableOptions = {
    label: "Origins",
    key: (row) => row.name,
    empty: "",
    columns: [{ title: "Origin", renderCell: (row) => row.name }, ...trafficColumns],
  };
  /** @type {TableOptions<HotValue>} */
  const valueTableOptions = {
    label: "Hot values",
    key: (row) => `${row.paramIdx} ${row.value}`,
    empty: "",
    columns: [
      { title: "Hot value", renderCell: (row) => row.value },
      { title: "Argument", numeric: true, renderCell: (row) => `${row.paramIdx}` },
      { title: "Permits in use", numeric: true, renderCell: (row) => renderNumber(row.used) },
      { title: "Blocked", numeric: true, renderCell: (row) => renderNumber(row.blocks, "bad") },
    ],
  };
  const origins = createTable(originTableOptions);
  const values = createTable(valueTableOptions);

  /** @param {ResourceDetail | null} detail */
  function show(detail) {
    origins.show(detail?.origins.slice(0, 8) ?? []);
    values.show(detail?.hotValues.slice(0, 8) ?? []);
    origins.element.hidden = !detail?.origins.length;
    values.element.hidden = !detail?.hotValues.length;
  }
  show(null);
  return { elements: [origins.element, values.element], show };
}

/**
 * Resolves to null for an unknown resource, because a rule may name one that was never called.
 * @param {string} name
 */
const fetchDetail = (name) =>
  fetchJson("resource", { name }).catch((error) => {
    if (error instanceof ApiError && error.status === 404) return null;
    throw error;
  });

/** @returns {View} */
export function createResourcesView() {
  const traffic = createChart(
    "Calls per second",
    [
      { name: "passed", key: "passes", tone: "good" },
      { name: "blocked", key: "blocks", tone: "bad" },
      { name: "errors", key: "errors", tone: "warn" },
    ],
    formatNumber,
    2,
  );
  const response = createChart(
    "Response time",
    [{ name: "mean", key: "responseMs", tone: "info" }],
    formatMilliseconds,
    0.01,
  );
  const detailTables = createDetailTables();
  const title = createElement("h2", { class: "name" });
  const showAllButton = createButton("Show all", () => selectResource(""), "small");
  const spanSelect = createElement(
    "select",
    { "aria-label": "Time span" },
    createElement("option", { value: "60" }, "1 minute"),
    createElement("option", { value: "300" }, "5 minutes"),
  );
  spanSelect.addEventListener("change", () => dispatchEvent(new Event("changed")));

  /** @type {Column<Resource>} */
  const nameColumn = {
    title: "Resource",
    sort: "name",
    renderCell: (row) => [
      createActionButton(
        "choose",
        row.name,
        row.name === getSelectedResource() ? "name chosen" : "name",
      ),
      row.ruled && createBadge("has rules"),
    ],
  };
  const resources = createListing({
    label: "Resources",
    path: "resources",
    list: "resources",
    sort: "calls",
    key: (/** @type {Resource} */ row) => row.name,
    empty: "No resources. A resource appears when the service declares or calls it.",
    columns: [nameColumn, ...trafficColumns],
    onAction: (_action, row) => {
      selectResource(row.name);
      scrollTo({ top: 0 });
    },
  });

  async function refreshCharts() {
    const name = getSelectedResource();
    const seconds = spanSelect.value;
    const [{ points }, detail] = await Promise.all([
      fetchJson("history", { seconds, ...(name && { resource: name }) }),
      name ? fetchDetail(name) : null,
    ]);
    if (name !== getSelectedResource()) return;
    title.textContent = name || "All resources";
    showAllButton.hidden = !name;
    traffic.show(points, Number(seconds));
    response.show(points, Number(seconds));
    detailTables.show(detail);
  }

  const bar = createElement(
    "div",
    { class: "bar" },
    title,
    showAllButton,
    createElement("span", { class: "gap" }),
    spanSelect,
    createButton("Add rule", () => editRule({ resource: getSelectedResource() }), "primary"),
  );
  return {
    element: createElement(
      "div",
      {},
      createElement(
        "section",
        { class: "card" },
        bar,
        createElement("div", { class: "charts" }, traffic.element, response.element),
        detailTables.elements,
      ),
      resources.element,
    ),
    refresh: async () => void (await Promise.all([refreshCharts(), resources.refresh()])),
  };
}
