// The dialog that adds or edits a rule of any kind. Its fields come from the OpenAPI description.
import { ApiError, sendChange, fetchJson, getErrorMessage } from "./api.js";
import { showDialog, createElement, showToast } from "./dom.js";
import { createFieldGroup } from "./fields.js";

/** The purpose of each kind, and its most common fields. The others are under "More options". */
const KINDS = {
  flow: {
    purpose: "limit a rate or concurrency",
    primaryFields: ["resource", "count", "grade", "controlBehavior", "limitApp", "shadow"],
  },
  degrade: {
    purpose: "circuit breaker",
    primaryFields: [
      "resource",
      "grade",
      "count",
      "timeWindow",
      "minRequestAmount",
      "slowRatioThreshold",
    ],
  },
  system: {
    purpose: "protect the whole process",
    primaryFields: ["qps", "maxThread", "avgRt", "highestCpuUsage", "highestSystemLoad"],
  },
  authority: {
    purpose: "allow or deny origins",
    primaryFields: ["resource", "strategy", "limitApp"],
  },
  param: {
    purpose: "limit each value of an argument",
    primaryFields: ["resource", "paramIdx", "count", "grade", "durationInSec", "burstCount"],
  },
};

/**
 * Suggests known resources as the user types, and warns if the name matches none.
 * @param {HTMLInputElement} input
 */
function addResourceSuggestions(input) {
  const options = createElement("datalist", { id: `known-${input.name}` });
  const warning = createElement("small", { class: "warn" });
  input.setAttribute("list", options.id);
  input.after(options, warning);
  const updateSuggestions = async () => {
    const typedText = input.value;
    /** @type {{resources: Resource[]}} */
    const { resources } = await fetchJson("resources", {
      search: typedText,
      sort: "calls",
      limit: "20",
    }).catch(() => ({ resources: [] }));
    if (input.value !== typedText) return;
    options.replaceChildren(
      ...resources.map(({ name }) => createElement("option", { value: name })),
    );
    const pattern = input.form?.querySelector("[name=regex]:checked");
    warning.textContent =
      typedText && !pattern && resources.length === 0
        ? "No resource of this name has been seen."
        : "";
  };
  input.addEventListener("input", updateSuggestions);
  input.addEventListener("focus", updateSuggestions);
}

/** @param {Kind} kind @param {Schema} schema @param {Partial<Rule>} rule */
function buildForm(kind, schema, rule) {
  const form = createFieldGroup(schema, rule);
  // Fields with non-default values are always visible.
  const nonDefaultFields = [...form.fields].filter(([key, field]) => {
    const value = field.read();
    return (
      key !== "sampleCount" && value !== undefined && value !== schema.properties?.[key].default
    );
  });
  const primaryFields = [
    ...new Set([...KINDS[kind].primaryFields, ...nonDefaultFields.map(([key]) => key)]),
  ];
  const otherFields = [...form.fields].filter(([key]) => !primaryFields.includes(key));
  const elements = [
    createElement(
      "div",
      { class: "fields" },
      primaryFields.map((key) => form.fields.get(key)?.element),
    ),
    createElement(
      "details",
      {},
      createElement("summary", {}, "More options"),
      createElement(
        "div",
        { class: "fields" },
        otherFields.map(([, field]) => field.element),
      ),
    ),
  ];
  for (const key of ["resource", "refResource"]) {
    const input = form.fields.get(key)?.element.querySelector("input");
    if (input) addResourceSuggestions(input);
  }
  // Editing statIntervalMs clears sampleCount, which then defaults to a divisor of the interval.
  const [interval, buckets] = ["statIntervalMs", "sampleCount"].map((key) =>
    form.fields.get(key)?.element.querySelector("input"),
  );
  interval?.addEventListener("input", () => buckets && (buckets.value = ""));
  return { form, elements };
}

/** @param {Kind} kind @param {Partial<Rule>} rule @param {object | undefined} fields */
function saveRule(kind, rule, fields) {
  if (rule.id === undefined) return sendChange("POST", `rules/${kind}`, fields ?? {});
  const path = `rules/${kind}/${rule.id}?${new URLSearchParams({ source: rule.source ?? "" })}`;
  return sendChange("PUT", path, { ...fields, revision: rule.revision });
}

/**
 * Opens the form for an existing rule or, if `rule` has no id, for a new rule with those values.
 * @param {Partial<Rule>} rule
 */
export async function editRule(rule) {
  /** @type {Record<string, Schema> | void} */
  const schemas = await fetchJson("openapi.json").then(
    (api) => api.components.schemas,
    (error) => showToast(getErrorMessage(error), "bad"),
  );
  if (!schemas) return;
  const isNew = rule.id === undefined;
  const kindSelect = createElement(
    "select",
    { name: "kind" },
    Object.entries(KINDS).map(([kind, { purpose }]) =>
      createElement("option", { value: kind }, `${kind}: ${purpose}`),
    ),
  );
  const formContainer = createElement("div");
  const errorText = createElement("p", { class: "problem", role: "alert" });
  kindSelect.value = rule.kind ?? "flow";
  const getKind = () => /** @type {Kind} */ (kindSelect.value);

  /** @param {Partial<Rule>} values */
  const showForm = (values) => {
    const { form, elements } = buildForm(
      getKind(),
      schemas[`${getKind()[0].toUpperCase()}${getKind().slice(1)}Rule`],
      values,
    );
    formContainer.replaceChildren(...elements);
    return form;
  };
  let form = showForm(rule);
  formContainer
    .querySelector(rule.resource ? "[name=count]" : "input")
    ?.setAttribute("autofocus", "");
  kindSelect.addEventListener(
    "change",
    () => (form = showForm({ resource: form.read()?.resource })),
  );

  const submitForm = async () => {
    for (const element of [errorText, ...formContainer.querySelectorAll(".problem")])
      element.textContent = "";
    for (const element of formContainer.querySelectorAll("[aria-invalid]"))
      element.removeAttribute("aria-invalid");
    try {
      await saveRule(getKind(), rule, form.read());
      return true;
    } catch (error) {
      const field = error instanceof ApiError ? error.field : "";
      const message = getErrorMessage(error);
      const cause =
        message
          .split(`${field}: `)
          .pop()
          ?.replace(/ \(resource ".*"\)$/, "") ?? message;
      if (!form.showError(field.split(/[.[\]]+/), cause)) errorText.textContent = message;
      return false;
    }
  };
  const content = [
    isNew &&
      createElement(
        "label",
        { class: "field" },
        createElement("span", { class: "title" }, "kind"),
        kindSelect,
      ),
    formContainer,
    errorText,
  ];
  if (await showDialog(isNew ? "New rule" : `Edit ${getKind()} rule`, content, "Save", submitForm))
    showToast("The rule is saved and active.");
}
