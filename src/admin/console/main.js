// The console's entry point: navigation between pages, the alerts, and the periodic refresh.
import { ApiError, promptForToken, fetchJson, getErrorMessage, setToken } from "./api.js";
import { createBlocksView } from "./blocks.js";
import { createBreakersView } from "./breakers.js";
import {
  createBadge,
  createButton,
  formatTime,
  createElement,
  formatNumber,
  syncChildren,
} from "./dom.js";
import { createResourcesView } from "./resources.js";
import { createRulesView } from "./rules.js";
import { createServiceView } from "./service.js";
import { createTreeView } from "./tree.js";

const NOTICE_MS = 10 * 60 * 1000;

/** @type {{id: string, title: string, view: View, renderBadge?: (status: Status) => Content}[]} */
const pages = [
  { id: "resources", title: "Resources", view: createResourcesView() },
  { id: "blocks", title: "Blocks", view: createBlocksView() },
  {
    id: "rules",
    title: "Rules",
    view: createRulesView(),
    renderBadge: ({ rules }) => rules > 0 && createBadge(formatNumber(rules)),
  },
  {
    id: "breakers",
    title: "Breakers",
    view: createBreakersView(),
    renderBadge: ({ openBreakers }) =>
      openBreakers > 0 && createBadge(`${openBreakers} open`, "bad"),
  },
  { id: "tree", title: "Call tree", view: createTreeView() },
  {
    id: "service",
    title: "Service",
    view: createServiceView(),
    renderBadge: ({ failingSources }) =>
      failingSources > 0 && createBadge(`${failingSources} failing`, "bad"),
  },
];

const getCurrentPage = () =>
  pages.find(({ id }) => `#${id}` === location.hash.split("/")[0]) ?? pages[0];

let isAuthorized = false;
const appHeading = createElement("h1", {}, "Sentinel");
const links = pages.map(({ id, title }, i) =>
  createElement("a", { href: `#${id}`, title: `Key ${i + 1}` }, title),
);
const lockButton = createButton(
  "Unlock",
  async () => {
    if (isAuthorized) setToken("");
    else await promptForToken();
    refreshConsole();
  },
  "small",
);
const readOnlyBadge = createBadge(
  "read-only",
  "",
  "The service has no token, so nothing can be changed here.",
);
const alerts = createElement("div", { class: "alerts", role: "status" });
const main = createElement("main");

/** @param {Status} status */
function showStatus(status) {
  isAuthorized = status.authorized;
  document.title = `${status.app} · Sentinel`;
  appHeading.textContent = status.app;
  lockButton.textContent = isAuthorized ? "Lock" : "Unlock";
  lockButton.hidden = !status.hasToken;
  readOnlyBadge.hidden = status.hasToken;
  pages.forEach(({ title, renderBadge }, i) =>
    syncChildren(links[i], createElement("a", {}, title, renderBadge?.(status))),
  );
  syncChildren(
    alerts,
    createElement(
      "div",
      {},
      !status.enabled &&
        createElement(
          "p",
          { class: "bad" },
          "Rules are not being enforced. ",
          createElement("a", { href: "#service" }, "Turn them on"),
        ),
      status.cluster.degraded &&
        createElement(
          "p",
          { class: "warn" },
          "Cluster mode is degraded; limits may not be shared. ",
          createElement("a", { href: "#service" }, "See why"),
        ),
      status.failingSources > 0 &&
        createElement(
          "p",
          { class: "warn" },
          "A source is failing; its last valid rules are active. ",
          createElement("a", { href: "#service" }, "See why"),
        ),
      status.notices
        .filter(({ time }) => Date.now() - time < NOTICE_MS)
        .slice(-2)
        .map(({ time, message }) =>
          createElement(
            "p",
            { class: "warn" },
            `${formatTime(time)} An edit from the dashboard was rejected: ${message}`,
          ),
        ),
    ),
  );
}

async function refreshConsole() {
  try {
    const status = await fetchJson("status");
    showStatus(status);
    await getCurrentPage().view.refresh(status);
    main.classList.remove("stale");
  } catch (error) {
    const isLocked = error instanceof ApiError && error.status === 401;
    if (isLocked) {
      isAuthorized = lockButton.hidden = false;
      lockButton.textContent = "Unlock";
    }
    main.classList.add("stale");
    syncChildren(
      alerts,
      createElement(
        "div",
        {},
        createElement(
          "p",
          { class: "bad" },
          isLocked
            ? "This service requires the token for reading. Choose Unlock."
            : getErrorMessage(error),
        ),
      ),
    );
  }
}

function showCurrentPage() {
  // The URL fragment may contain the token. Browsers never send it; remove it from the history.
  if (location.hash.startsWith("#token=")) {
    setToken(decodeURIComponent(location.hash.slice("#token=".length)));
    history.replaceState(null, "", "#resources");
  }
  const page = getCurrentPage();
  pages.forEach((each, i) =>
    links[i].setAttribute("aria-current", each === page ? "page" : "false"),
  );
  if (main.firstChild !== page.view.element) main.replaceChildren(page.view.element);
  refreshConsole();
}

/**
 * "/" focuses the search box, and a digit selects the page with that number.
 * @param {KeyboardEvent} event
 */
function handleKey(event) {
  const isTyping = event.target instanceof Element && event.target.closest("input, select, dialog");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    main.querySelector("input")?.focus();
  } else {
    links[Number(event.key) - 1]?.click();
  }
}

async function refreshPeriodically() {
  if (!document.hidden) await refreshConsole();
  setTimeout(refreshPeriodically, 1000);
}

readOnlyBadge.hidden = true;
document.body.append(
  createElement(
    "header",
    {},
    createElement("img", { src: "console/icon.svg", alt: "" }),
    appHeading,
    createElement("nav", {}, links),
    createElement("span", { class: "gap" }),
    readOnlyBadge,
    lockButton,
  ),
  alerts,
  main,
);
addEventListener("hashchange", showCurrentPage);
addEventListener("changed", refreshConsole);
addEventListener("keydown", handleKey);
showCurrentPage();
setTimeout(refreshPeriodically, 1000);
