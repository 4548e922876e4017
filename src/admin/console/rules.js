// The Rules page: the active rules of every source. Rules of writable sources can be edited.
import { sendChange, reportChange } from "./api.js";
import { createResourceLink } from "./columns.js";
import { renderRule, describeRule } from "./describe.js";
import {
  createActionButton,
  showDialog,
  createBadge,
  createButton,
  createElement,
  createMutedText,
} from "./dom.js";
import { editRule } from "./rule_form.js";
import { createListing } from "./table.js";

/** @param {Rule} rule */
async function deleteRule(rule) {
  const text = `${rule.resource ?? "Inbound calls"}: ${describeRule(rule)}`;
  if (
    !(await showDialog(`Delete this ${rule.kind} rule?`, [createElement("p", {}, text)], "Delete"))
  )
    return;
  const path = `rules/${rule.kind}/${rule.id}?${new URLSearchParams({ source: rule.source })}`;
  await reportChange(
    sendChange("DELETE", path, undefined, { "If-Match": `"${rule.revision}"` }),
    "The rule is deleted.",
  );
}

/** @param {Rule} rule */
function renderTarget(rule) {
  if (rule.kind === "system") return createMutedText("inbound calls");
  return [
    rule.regex || rule.unmatched
      ? createElement("span", { class: "name" }, rule.resource)
      : createResourceLink(rule.resource),
    rule.unmatched &&
      createBadge(
        "matches no resource",
        "warn",
        "The service has not declared or called such a resource. Check the spelling.",
      ),
  ];
}

/** @returns {View} */
export function createRulesView() {
  const rules = createListing({
    label: "Rules",
    path: "rules",
    list: "rules",
    key: (/** @type {Rule} */ rule) => `${rule.kind} ${rule.source} ${rule.id}`,
    empty: "No rules.",
    tools: [createButton("Add rule", () => editRule({}), "primary")],
    columns: [
      { title: "Resource", renderCell: renderTarget },
      { title: "Kind", renderCell: (rule) => rule.kind },
      { title: "Rule", renderCell: renderRule },
      {
        title: "Source",
        renderCell: (rule) =>
          createElement(
            "span",
            { class: "muted", title: rule.source },
            rule.source.split("/").pop(),
          ),
      },
      {
        title: "Actions",
        numeric: true,
        renderCell: (rule) =>
          rule.writable
            ? [createActionButton("edit", "Edit"), createActionButton("delete", "Delete")]
            : createBadge("read-only"),
      },
    ],
    onAction: (name, rule) => (name === "edit" ? editRule(rule) : deleteRule(rule)),
  });

  // Listing many rules is expensive for the service, so refresh only after a reload or every 5 s.
  let reloads = -1;
  let listedAt = 0;
  return {
    element: rules.element,
    async refresh(status) {
      if (status.reloads === reloads && Date.now() - listedAt < 5000) return;
      await rules.refresh();
      reloads = status.reloads;
      listedAt = Date.now();
    },
  };
}
