// The Call tree page: each entrance, with its resources nested under their parents.
import { createResourceLink, trafficColumns } from "./columns.js";
import { createBadge, createElement } from "./dom.js";
import { createListing } from "./table.js";

/** @param {TreeNode} node */
function renderName(node) {
  if (node.depth === 0) {
    return [
      createElement("b", {}, node.name === "sentinel_default_context" ? "(none)" : node.name),
      createBadge("entrance"),
    ];
  }
  const branch = `${"    ".repeat(Math.min(node.depth - 1, 16))}└ `;
  return [
    createElement("span", { class: "branch", "aria-label": `level ${node.depth}` }, branch),
    createResourceLink(node.name),
  ];
}

/** @returns {View} */
export const createTreeView = () =>
  createListing({
    label: "Call tree",
    path: "tree",
    list: "nodes",
    key: (/** @type {TreeNode} */ node) => `${node.id}`,
    empty: "No calls yet.",
    columns: [
      { title: "Resource", renderCell: renderName },
      ...trafficColumns.map((column) => ({ ...column, sort: undefined })),
    ],
  });
