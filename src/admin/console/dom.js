// Creating elements and formatting numbers. Strings always become text nodes, never markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | undefined>} [attributes]
 * @param {...(Content | Content[])} children
 */
export function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined)
      element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat()) {
    if (child) element.append(child);
  }
  return element;
}

/** @param {string} text @param {() => unknown} onClick @param {string} [className] */
export function createButton(text, onClick, className) {
  const element = createElement("button", { type: "button", class: className }, text);
  element.addEventListener("click", onClick);
  return element;
}

/**
 * Creates a button for a table cell. A click passes `name` to the table's onAction callback.
 * @param {string} name @param {string} text @param {string} [className]
 */
export const createActionButton = (name, text, className = "small") =>
  createElement("button", { type: "button", class: className, "data-action": name }, text);

/** @param {string} text @param {string} [tone] @param {string} [title] */
export const createBadge = (text, tone = "", title) =>
  createElement("span", { class: `badge ${tone}`, title }, text);

/** @param {string} text */
export const createMutedText = (text) => createElement("span", { class: "muted" }, text);

/**
 * Moves the children of `template` into `parent`. Does nothing if `parent` already has equal
 * children, which preserves the focus and the selection.
 * @param {Element} parent @param {Element} template
 */
export function syncChildren(parent, template) {
  const oldNodes = parent.childNodes;
  const nodes = [...template.childNodes];
  if (oldNodes.length !== nodes.length || nodes.some((node, i) => !node.isEqualNode(oldNodes[i]))) {
    parent.replaceChildren(...nodes);
  }
}

const plainFormat = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const compactFormat = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumFractionDigits: 1,
});

/** @param {number} value */
export const formatNumber = (value) => (value < 1e6 ? plainFormat : compactFormat).format(value);

/** @param {number} ms */
export const formatMilliseconds = (ms) =>
  ms > 0 && ms < 0.1
    ? `${Math.round(ms * 1000)} µs`
    : `${formatNumber(ms < 10 ? ms : Math.round(ms))} ms`;

/** @param {number} time */
export const formatTime = (time) => new Date(time).toLocaleTimeString("en-GB");

/**
 * Renders `value` in the colour class `tone`, or muted if it is zero.
 * @param {number} value @param {string} [tone]
 */
export const renderNumber = (value, tone) =>
  createElement("span", { class: value ? tone : "muted" }, formatNumber(value));

/**
 * Shows a modal form, and resolves to whether it was submitted. It stays open while `submit`
 * returns false.
 * @param {string} title @param {Content[]} content @param {string} submitLabel
 * @param {() => Promise<boolean>} [submit]
 * @returns {Promise<boolean>}
 */
export function showDialog(title, content, submitLabel, submit = async () => true) {
  const submitButton = createElement("button", { class: "primary" }, submitLabel);
  const form = createElement(
    "form",
    { novalidate: true },
    createElement("h2", {}, title),
    createElement("div", { class: "body" }, content),
  );
  const dialog = createElement("dialog", { "aria-label": title }, form);
  form.append(
    createElement(
      "footer",
      {},
      createButton("Cancel", () => dialog.close()),
      submitButton,
    ),
  );
  let isSubmitting = false;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (isSubmitting) return;
    isSubmitting = true;
    const isDone = await submit().finally(() => (isSubmitting = false));
    if (isDone) dialog.close("done");
  });
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    });
  });
}

/** @param {string} text @param {string} [tone] */
export function showToast(text, tone = "good") {
  const toastElement = createElement(
    "div",
    { class: `toast ${tone}`, role: tone === "good" ? "status" : "alert" },
    text,
  );
  document.querySelector(".toast")?.remove();
  document.body.append(toastElement);
  setTimeout(() => toastElement.remove(), tone === "good" ? 3000 : 10000);
}
