// Live logs. They are streamed only while their tab is open, since a tenant may have only a few streams at once.

import { VIEW, request } from "./api.js";
import { all, make, one } from "./dom.js";
import { setStatus } from "./feedback.js";

/** @typedef {{cursor: string, time: string, stream: string, text: string}} Line */

const KEPT_LINES = 5000;

/** @param {Line} line */
export function lineOf(line) {
  const time = new Date(line.time).toISOString();
  const stamp = Object.assign(make("time", "", time.slice(11, 23)), { dateTime: time, title: time });
  return make("div", line.stream, stamp, line.text);
}

/** @param {string} url The function's address in the API. */
export function startLogs(url) {
  const log = one("#log");
  const state = one("#log-state");
  const search = one("#log-search", HTMLInputElement);
  /** @type {EventSource | undefined} */
  let source;
  /** @type {Line[]} */
  let arrived = [];
  let cursor = "";

  /** @param {HTMLElement[]} rows */
  function filter(rows) {
    rows.forEach((row) => (row.hidden = !row.textContent?.toLowerCase().includes(search.value.toLowerCase())));
    if (source?.readyState === EventSource.OPEN) {
      const matches = () => `${all("#log > :not([hidden])").length} of ${log.children.length} lines match`;
      setStatus(state, search.value ? `Live · ${matches()}` : "Live");
    }
  }

  function draw() {
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 30;
    const rows = arrived.slice(-KEPT_LINES).map(lineOf);
    arrived = [];
    log.append(...rows);
    all("#log > *").slice(0, -KEPT_LINES).forEach((row) => row.remove());
    filter(rows);
    if (atEnd) {
      log.scrollTop = log.scrollHeight;
    }
  }

  /** Reconnects. An EventSource does not say why it was refused, so a plain request finds that out first. */
  async function retry() {
    source?.close();
    const why = await request("GET", `${url}/logs?limit=1`).then(() => "", (error) => `${error.message}. `);
    setStatus(state, `${why}Reconnecting…`);
    setTimeout(follow, why ? 5000 : 1000);
  }

  function follow() {
    source?.close();
    if (one("#logs-panel").hidden || document.hidden) {
      return;
    }
    setStatus(state, "Connecting…");
    const query = `follow=true&limit=${KEPT_LINES}&after=${encodeURIComponent(cursor)}&view=${VIEW}`;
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

  search.addEventListener("input", () => filter(all("#log > *")));
  document.addEventListener("tab", follow);
  document.addEventListener("visibilitychange", follow);
  follow();
}
