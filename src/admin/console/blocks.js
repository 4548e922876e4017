// The Blocks page: recent blocked calls, grouped by rule, resource, origin and value.
import { fetchJson, getErrorMessage } from "./api.js";
import { createResourceLink } from "./columns.js";
import { renderRule } from "./describe.js";
import {
  createActionButton,
  createBadge,
  formatTime,
  renderNumber,
  createMutedText,
  showToast,
} from "./dom.js";
import { editRule } from "./rule_form.js";
import { createListing } from "./table.js";

/**
 * Fetches the current version of the rule, which may have changed since it blocked the call.
 * @param {Rule} rule
 */
async function openRuleForm({ kind, id, source }) {
  try {
    /** @type {Rule} */
    const rule = await fetchJson(`rules/${kind}/${id}`, { source });
    if (rule.writable) editRule(rule);
    else showToast(`This rule comes from ${source}, which is read-only.`, "bad");
  } catch (error) {
    showToast(getErrorMessage(error), "bad");
  }
}

/** @returns {View} */
export const createBlocksView = () =>
  createListing({
    label: "Recent blocks",
    path: "blocks",
    list: "blocks",
    key: (/** @type {Block} */ block) =>
      JSON.stringify([block.first, block.resource, block.origin, block.detail, block.rule?.id]),
    empty: "No blocked calls.",
    columns: [
      { title: "Last", renderCell: (block) => formatTime(block.last) },
      { title: "Resource", renderCell: (block) => createResourceLink(block.resource) },
      { title: "Origin", renderCell: (block) => block.origin || createMutedText("–") },
      { title: "Value", renderCell: (block) => block.detail || createMutedText("–") },
      {
        title: "Reason",
        renderCell: (block) => createBadge(block.reason, block.shadow ? "" : "bad"),
      },
      {
        title: "Rule",
        renderCell: (block) =>
          block.rule ? renderRule(block.rule) : createMutedText("a custom slot"),
      },
      { title: "Calls", numeric: true, renderCell: (block) => renderNumber(block.count) },
      { title: "Since", renderCell: (block) => createMutedText(formatTime(block.first)) },
      {
        title: "Actions",
        numeric: true,
        renderCell: (block) => Boolean(block.rule?.id) && createActionButton("edit", "Edit rule"),
      },
    ],
    onAction: (_name, block) => block.rule && openRuleForm(block.rule),
  });
