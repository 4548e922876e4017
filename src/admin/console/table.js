// A table that updates in place, and a listing that adds server-side search, sorting and paging.
import { fetchJson } from "./api.js";
import { createButton, createElement, formatNumber, syncChildren } from "./dom.js";

const PAGE_SIZE = 50;

/**
 * @template Row
 * @param {TableOptions<Row>} options
 * @param {(sort: string) => void} [onSort]
 */
export function createTable(options, onSort) {
  /** @param {Column<Row>} column */
  const getClassName = (column) => (column.numeric ? "numeric" : undefined);
  const headings = options.columns.map((column) => {
    const { sort, title } = column;
    return createElement(
      "th",
      { scope: "col", class: getClassName(column) },
      sort && onSort ? createButton(title, () => onSort(sort), "sort") : title,
    );
  });
  const body = createElement("tbody");
  const emptyMessage = createElement("p", { class: "empty", hidden: true }, options.empty);
  const element = createElement(
    "div",
    { class: "scroll" },
    createElement(
      "table",
      { "aria-label": options.label },
      createElement("thead", {}, createElement("tr", {}, headings)),
      body,
    ),
    emptyMessage,
  );
  /** @type {Map<string, {rowElement: HTMLTableRowElement, row: Row}>} */
  let shownRows = new Map();

  body.addEventListener("click", ({ target }) => {
    const control = target instanceof Element ? target.closest("[data-action]") : null;
    const entry = [...shownRows.values()].find(({ rowElement }) => rowElement.contains(control));
    if (control instanceof HTMLElement && entry)
      options.onAction?.(control.dataset.action ?? "", entry.row);
  });

  // The up and down arrow keys move the focus to the same column of the adjacent row.
  body.addEventListener("keydown", (event) => {
    const cell = event.target instanceof Element ? event.target.closest("td") : null;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!cell || !step || !(cell.parentElement instanceof HTMLTableRowElement)) return;
    event.preventDefault();
    body.rows[cell.parentElement.sectionRowIndex + step]?.cells[cell.cellIndex]
      .querySelector("button")
      ?.focus();
  });

  /** @param {Row[]} rows */
  function show(rows) {
    const focused = body.contains(document.activeElement) ? document.activeElement : null;
    const focusedCell = focused?.closest("td");
    const previousRows = shownRows;
    shownRows = new Map();
    rows.forEach((row, index) => {
      const key = shownRows.has(options.key(row))
        ? `${index} ${options.key(row)}`
        : options.key(row);
      const rowElement =
        previousRows.get(key)?.rowElement ??
        createElement(
          "tr",
          {},
          options.columns.map((column) => createElement("td", { class: getClassName(column) })),
        );
      options.columns.forEach((column, i) =>
        syncChildren(rowElement.cells[i], createElement("td", {}, column.renderCell(row))),
      );
      if (body.rows[index] !== rowElement) body.insertBefore(rowElement, body.rows[index] ?? null);
      shownRows.set(key, { rowElement, row });
    });
    while (body.rows.length > rows.length) body.deleteRow(-1);
    emptyMessage.hidden = rows.length > 0;
    if (focused instanceof HTMLElement && document.activeElement !== focused) {
      (focused.isConnected ? focused : focusedCell?.querySelector("button"))?.focus({
        preventScroll: true,
      });
    }
  }

  /** @param {string} sort */
  function markSorted(sort) {
    const reversed = sort.startsWith("-");
    options.columns.forEach((column, i) => {
      if (column.sort !== sort.replace("-", "")) headings[i].removeAttribute("aria-sort");
      else
        headings[i].setAttribute(
          "aria-sort",
          (column.sort === "name") === reversed ? "descending" : "ascending",
        );
    });
  }

  return { element, show, markSorted };
}

/**
 * @template Row
 * @param {TableOptions<Row> & {path: string, list: string, sort?: string, tools?: Content[]}} options
 *   `list` is the key of the rows in the reply of `path`.
 */
export function createListing(options) {
  let sort = options.sort ?? "";
  let offset = 0;
  let latestRequestId = 0;

  /**
   * Ignores a failure, because the next periodic refresh reports it.
   * @param {number} start
   */
  const goToOffset = (start) => {
    offset = start;
    refresh().catch(() => {});
  };
  const dataTable = createTable(options, (sortKey) => {
    sort = sort === sortKey ? `-${sortKey}` : sortKey;
    goToOffset(0);
  });
  const search = createElement("input", {
    type: "search",
    placeholder: "Search  ( / )",
    "aria-label": `Search ${options.label}`,
  });
  const range = createElement("span", { class: "muted" });
  const previous = createButton(
    "Previous",
    () => goToOffset(Math.max(0, offset - PAGE_SIZE)),
    "small",
  );
  const next = createButton("Next", () => goToOffset(offset + PAGE_SIZE), "small");
  search.addEventListener("input", () => goToOffset(0));

  async function refresh() {
    const requestId = ++latestRequestId;
    const reply = await fetchJson(options.path, {
      search: search.value,
      offset: `${offset}`,
      limit: `${PAGE_SIZE}`,
      ...(sort && { sort }),
    });
    if (requestId !== latestRequestId) return;
    const rows = reply[options.list];
    if (rows.length === 0 && offset > 0) return goToOffset(0);
    dataTable.show(rows);
    dataTable.markSorted(sort);
    range.textContent =
      reply.total > PAGE_SIZE
        ? `${formatNumber(offset + 1)}–${formatNumber(offset + rows.length)} of ${formatNumber(reply.total)}`
        : formatNumber(reply.total);
    previous.hidden = next.hidden = reply.total <= PAGE_SIZE;
    previous.disabled = offset === 0;
    next.disabled = offset + PAGE_SIZE >= reply.total;
  }

  const bar = createElement(
    "div",
    { class: "bar" },
    createElement("h2", {}, options.label),
    range,
    createElement("span", { class: "gap" }),
    search,
    previous,
    next,
    options.tools ?? [],
  );
  return { element: createElement("section", { class: "card" }, bar, dataTable.element), refresh };
}
