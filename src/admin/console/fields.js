// Form controls that are generated from a JSON Schema, each with an element for its error message.
import { createButton, createElement } from "./dom.js";

/**
 * `read` returns undefined for an omitted field. `showError` shows `message` at the field that
 * `path` identifies, and returns whether that field exists.
 * @typedef {{element: HTMLElement, read(): unknown, showError(path: string[], message: string): boolean}} Field
 */

let lastId = 0;

/**
 * Converts "maxQueueingTimeMs" to "max queueing time ms".
 * @param {string} name
 */
const splitCamelCase = (name) => name.replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);

/** @param {string} key @param {Schema} schema @param {unknown} value */
function createControl(key, schema, value) {
  if (schema.enum) {
    const names = schema["x-enum-varnames"] ?? [];
    const choices = schema.enum.map((choice, i) =>
      createElement("option", { value: `${choice}` }, splitCamelCase(names[i])),
    );
    const select = createElement(
      "select",
      { name: key },
      schema.default === undefined && createElement("option"),
      choices,
    );
    select.value = `${value ?? schema.default ?? ""}`;
    const isOmitted = () =>
      select.value === "" || (value === undefined && select.value === `${schema.default}`);
    return { input: select, read: () => (isOmitted() ? undefined : Number(select.value)) };
  }
  if (schema.type === "boolean" && schema.default === undefined) {
    const select = createElement(
      "select",
      { name: key },
      createElement("option"),
      createElement("option", {}, "true"),
      createElement("option", {}, "false"),
    );
    select.value = `${value ?? ""}`;
    return { input: select, read: () => (select.value ? select.value === "true" : undefined) };
  }
  if (schema.type === "boolean") {
    const checkbox = createElement("input", {
      type: "checkbox",
      name: key,
      checked: Boolean(value ?? schema.default),
    });
    return {
      input: checkbox,
      read: () => (checkbox.checked === schema.default ? undefined : checkbox.checked),
    };
  }
  const isNumeric = schema.type !== "string";
  // A threshold that is not set is listed as -1.
  const isUnset = value === undefined || Number(value) < (schema["x-minimum"] ?? NaN);
  const input = createElement("input", {
    name: key,
    value: isUnset ? "" : `${value}`,
    placeholder: `${schema.default ?? ""}`,
    inputmode: isNumeric && "decimal",
    autocomplete: "off",
    spellcheck: "false",
  });
  // Text that is not a number is sent unchanged, so that the service supplies the error message.
  const parseValue = () =>
    isNumeric && Number.isFinite(Number(input.value)) ? Number(input.value) : input.value;
  return { input, read: () => (input.value.trim() === "" ? undefined : parseValue()) };
}

/** @param {string} key @param {Schema} schema @param {unknown} value @returns {Field} */
function createScalarField(key, schema, value) {
  const { input, read } = createControl(key, schema, value);
  const errorText = createElement("span", { class: "problem", id: `problem-${++lastId}` });
  input.setAttribute("aria-describedby", errorText.id);
  const element = createElement(
    "label",
    { class: input.type === "checkbox" ? "field check" : "field" },
    createElement("span", { class: "title" }, splitCamelCase(key)),
    input,
    errorText,
    createElement("small", {}, schema.description),
  );
  return {
    element,
    read,
    showError(_path, message) {
      errorText.textContent = message;
      input.setAttribute("aria-invalid", "true");
      element.closest("details")?.setAttribute("open", "");
      input.focus();
      return true;
    },
  };
}

/**
 * Creates the fields of an object, with `read` and `showError` for the object as a whole.
 * @param {Schema} schema @param {any} value
 */
export function createFieldGroup(schema, value) {
  const fields = new Map(
    Object.entries(schema.properties ?? {})
      .filter(([, property]) => !property.readOnly)
      .map(([key, property]) => [key, createField(key, property, value?.[key])]),
  );
  return {
    fields,
    read() {
      const entries = [...fields]
        .map(([key, each]) => [key, each.read()])
        .filter(([, fieldValue]) => fieldValue !== undefined);
      return entries.length > 0 ? Object.fromEntries(entries) : undefined;
    },
    /** @type {Field["showError"]} */
    showError: ([key, ...rest], message) => fields.get(key)?.showError(rest, message) ?? false,
  };
}

/** @param {Map<string, Field>} fields */
const getElements = (fields) => [...fields.values()].map((each) => each.element);

/** @param {string} key @param {Schema} schema @param {Content[]} content */
const createFieldset = (key, schema, content) =>
  createElement(
    "fieldset",
    {},
    createElement("legend", { class: "title" }, splitCamelCase(key)),
    createElement("small", {}, schema.description),
    content,
  );

/** @param {string} key @param {Schema} schema @param {any} value @returns {Field} */
function createListField(key, schema, value) {
  /** @type {ReturnType<typeof createFieldGroup>[]} */
  let items = [];
  const itemContainer = createElement("div");
  /** @param {unknown} item */
  const addItem = (item) => {
    const added = createFieldGroup(schema.items ?? schema, item);
    const itemElement = createElement("div", { class: "fields item" }, getElements(added.fields));
    itemElement.append(
      createButton(
        "Remove",
        () => {
          items = items.filter((other) => other !== added);
          itemElement.remove();
        },
        "small",
      ),
    );
    items.push(added);
    itemContainer.append(itemElement);
    return itemElement;
  };
  (value ?? []).forEach(addItem);
  return {
    element: createFieldset(key, schema, [
      itemContainer,
      createButton("Add a value", () => addItem({}).querySelector("input")?.focus(), "small"),
    ]),
    read: () => (items.length > 0 ? items.map((item) => item.read() ?? {}) : undefined),
    showError: ([index, ...rest], message) =>
      items[Number(index)]?.showError(rest, message) ?? false,
  };
}

/** @param {string} key @param {Schema} schema @param {unknown} value @returns {Field} */
function createField(key, schema, value) {
  if (schema.type === "array") return createListField(key, schema, value);
  if (schema.type !== "object") return createScalarField(key, schema, value);
  const { fields, read, showError } = createFieldGroup(schema, value);
  return {
    element: createFieldset(key, schema, [
      createElement("div", { class: "fields" }, getElements(fields)),
    ]),
    read,
    showError,
  };
}
