// The REST API client, which prompts for the token when a request requires it.
import { showDialog, createElement, showToast } from "./dom.js";

const TOKEN_STORAGE_KEY = "sentinel-token";

export class ApiError extends Error {
  /** @param {number} status @param {{message: string, field?: string}} error */
  constructor(status, error) {
    super(error.message);
    this.status = status;
    this.field = error.field ?? "";
  }
}

/**
 * Stores the token for this browser tab only. An empty token clears it.
 * @param {string} token
 */
export const setToken = (token) => sessionStorage.setItem(TOKEN_STORAGE_KEY, token);

/**
 * @param {string} method @param {string} path @param {unknown} [body]
 * @param {Record<string, string>} [headers]
 * @returns {Promise<any>}
 */
async function sendRequest(method, path, body, headers = {}) {
  const token = sessionStorage.getItem(TOKEN_STORAGE_KEY);
  const response = await fetch(`api/v1/${path}`, {
    method,
    headers: { ...(token && { Authorization: `Bearer ${token}` }), ...headers },
    body: body === undefined ? undefined : JSON.stringify(body),
  });
  if (response.status === 401 && !headers.Authorization) setToken("");
  if (!response.ok) throw new ApiError(response.status, (await response.json()).error);
  return response.status === 204 ? null : response.json();
}

/** @param {string} path @param {Record<string, string>} [query] */
export const fetchJson = (path, query = {}) =>
  sendRequest("GET", `${path}?${new URLSearchParams(query)}`);

/** @param {unknown} error */
export const getErrorMessage = (error) =>
  error instanceof ApiError ? error.message : "The service is not responding.";

/** Resolves to whether the user entered the correct token. */
export function promptForToken() {
  const input = createElement("input", { type: "password", name: "token", autocomplete: "off" });
  const errorText = createElement("p", { class: "problem", role: "alert" });
  const hint = createElement(
    "small",
    {},
    "The token that the service was started with. It is stored only in this tab.",
  );
  return showDialog(
    "Enter the token",
    [createElement("label", { class: "field" }, "Token", input, hint), errorText],
    "Unlock",
    async () => {
      const token = input.value.trim();
      try {
        if (!/^[!-~]+$/.test(token)) throw new ApiError(401, { message: "the token is wrong" });
        await sendRequest("GET", "status", undefined, { Authorization: `Bearer ${token}` });
        setToken(token);
        return true;
      } catch (error) {
        errorText.textContent = getErrorMessage(error);
        return false;
      }
    },
  );
}

/**
 * Sends a modifying request. After a 401 reply, prompts for the token and retries once.
 * @param {string} method @param {string} path @param {unknown} [body]
 * @param {Record<string, string>} [headers]
 */
export async function sendChange(method, path, body, headers) {
  try {
    return await sendRequest(method, path, body, headers);
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 401 && (await promptForToken())))
      throw error;
    return await sendRequest(method, path, body, headers);
  } finally {
    dispatchEvent(new Event("changed"));
  }
}

/**
 * Shows `successMessage` or the error message when `pendingChange` settles.
 * @param {Promise<unknown>} pendingChange @param {string} successMessage
 */
export const reportChange = (pendingChange, successMessage) =>
  pendingChange.then(
    () => showToast(successMessage),
    (error) => showToast(getErrorMessage(error), "bad"),
  );
