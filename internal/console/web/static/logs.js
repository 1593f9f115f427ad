// Live logs. They are streamed only while their tab is open, since a tenant may have only a few streams at once.

import { VIEW, request } from "./api.js";
import { all, make, on, one } from "./dom.js";
import { setStatus } from "./feedback.js";
import { openTab } from "./tabs.js";

/** @typedef {{cursor: string, time: string, stream: string, text: string, request_id?: string}} Line */

const KEPT_LINES = 5000;
/** How many characters of a request's id a line shows. */
const SHOWN_ID = 8;

/**
 * @param {Line} line
 * @param {...HTMLElement} tags Shown between the time and the text.
 */
export function lineOf(line, ...tags) {
  const time = new Date(line.time).toISOString();
  const stamp = Object.assign(make("time", "", time.slice(11, 23)), { dateTime: time, title: time });
  return make("div", line.stream, stamp, ...tags, line.text);
}

/** @param {Line} line */
function lineWithRequest(line) {
  const id = line.request_id;
  if (!id) {
    return lineOf(line);
  }
  // Thousands of these would trap a keyboard, which has the field for the id and the list of requests instead.
  const button = Object.assign(make("button", "", id.slice(-SHOWN_ID)), { type: "button", title: id, tabIndex: -1 });
  button.dataset.request = id;
  return lineOf(line, button);
}

/** @param {string} url The function's address in the API. */
export function startLogs(url) {
  const log = one("#log");
  const state = one("#log-state");
  const search = one("#log-search", HTMLInputElement);
  const requestID = one("#log-request", HTMLInputElement);
  /** @type {EventSource | undefined} */
  let source;
  /** @type {Line[]} */
  let arrived = [];
  let cursor = "";
  /** Whether the newest line is kept in view. It is, unless the visitor has scrolled up. */
  let following = true;
  let reconnecting = 0;

  const selection = () => `request_id=${encodeURIComponent(requestID.value.trim())}`;

  function showState() {
    if (source?.readyState === EventSource.OPEN) {
      const matches = search.value && `${all("#log > :not([hidden])").length} of ${log.children.length} lines match`;
      const live = following ? "Live" : "Scroll down for new lines";
      setStatus(state, [live, requestID.value.trim() && "one request", matches].filter(Boolean).join(" · "));
    }
  }

  /** @param {HTMLElement[]} rows */
  function filter(rows) {
    rows.forEach((row) => (row.hidden = !row.textContent?.toLowerCase().includes(search.value.toLowerCase())));
    if (following) {
      log.scrollTop = log.scrollHeight;
    }
    showState();
  }

  function draw() {
    const rows = arrived.slice(-KEPT_LINES).map(lineWithRequest);
    arrived = [];
    log.append(...rows);
    all("#log > *").slice(0, -KEPT_LINES).forEach((row) => row.remove());
    filter(rows);
  }

  /** Reconnects. An EventSource does not say why it was refused, so a plain request finds that out first. */
  async function retry() {
    source?.close();
    const why = await request("GET", `${url}/logs?limit=1&${selection()}`)
      .then(() => "", (error) => `${error.message}. `);
    if (source?.readyState === EventSource.CLOSED) {
      setStatus(state, `${why}Reconnecting…`);
      reconnecting = setTimeout(follow, why ? 5000 : 1000);
    }
  }

  function follow() {
    clearTimeout(reconnecting);
    source?.close();
    if (one("#logs-panel").hidden || document.hidden) {
      return;
    }
    setStatus(state, "Connecting…");
    const query = `follow=true&limit=${KEPT_LINES}&after=${encodeURIComponent(cursor)}&${selection()}&view=${VIEW}`;
    source = new EventSource(`${url}/logs?${query}`);
    source.onopen = () => filter([]);
    source.onerror = retry;
    source.onmessage = (event) => {
      cursor = event.lastEventId;
      arrived.push(JSON.parse(event.data));
      if (arrived.length === 1) {
        setTimeout(draw, 50);
      }
    };
  }

  /** Starts again with the lines of the request in the field, or with all if that is blank. */
  function restart() {
    const id = requestID.value.trim();
    history.replaceState(null, "", `${location.pathname}${id && `?request=${encodeURIComponent(id)}`}#logs`);
    arrived = [];
    cursor = "";
    following = true;
    log.replaceChildren();
    log.classList.toggle("one-request", id !== "");
    openTab("logs"); // which connects
  }

  log.addEventListener("scroll", () => {
    following = log.scrollHeight - log.scrollTop - log.clientHeight < 30;
    showState();
  });
  search.addEventListener("input", () => {
    following = true;
    filter(all("#log > *"));
  });
  let typing = 0;
  requestID.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(restart, 250);
  });
  on("click", "[data-request]", (element, event) => {
    if (event instanceof MouseEvent && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      requestID.value = element.dataset.request ?? "";
      search.value = "";
      restart();
      log.focus();
    }
  });
  document.addEventListener("tab", follow);
  document.addEventListener("visibilitychange", follow);
  requestID.value = new URLSearchParams(location.search).get("request") ?? "";
  log.classList.toggle("one-request", requestID.value !== "");
  follow();
}
