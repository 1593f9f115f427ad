// Live logs. They are followed only while their tab is open, since a tenant has few streams.

import { VIEW, request } from "./api.js";
import { all, make, one } from "./dom.js";
import { say } from "./feedback.js";

/** @typedef {{cursor: string, time: string, stream: string, text: string}} Line */

const KEPT_LINES = 5000;

/** @param {Line} line */
export function lineOf(line) {
  const time = new Date(line.time).toISOString();
  return make("div", line.stream, Object.assign(make("time", "", time.slice(11, 23)), { dateTime: time, title: time }), line.text);
}

/** @param {string} url The function's, in the API. */
export function startLogs(url) {
  const [log, state, search] = [one("#log"), one("#log-state"), one("#log-search", HTMLInputElement)];
  /** @type {EventSource | undefined} */
  let source;
  /** @type {Line[]} */
  let arrived = [];
  let cursor = "";

  /** @param {HTMLElement[]} rows */
  function filter(rows) {
    rows.forEach((row) => (row.hidden = !row.textContent?.toLowerCase().includes(search.value.toLowerCase())));
    if (source?.readyState === EventSource.OPEN) {
      say(state, search.value ? `Live · ${all("#log > :not([hidden])").length} of ${log.children.length} lines match` : "Live");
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

  /** The stream does not say why it was refused, but a plain request does. */
  async function retry() {
    source?.close();
    const why = await request("GET", `${url}/logs?limit=1`).then(() => "", (error) => `${error.message}. `);
    say(state, `${why}Reconnecting…`);
    setTimeout(follow, why ? 5000 : 1000);
  }

  function follow() {
    source?.close();
    if (one("#logs-panel").hidden || document.hidden) {
      return;
    }
    say(state, "Connecting…");
    source = new EventSource(`${url}/logs?follow=true&limit=${KEPT_LINES}&after=${encodeURIComponent(cursor)}&view=${VIEW}`);
    source.onopen = () => filter([]);
    source.onerror = retry;
    source.onmessage = (event) => {
      cursor = event.lastEventId;
      if (arrived.push(JSON.parse(event.data)) === 1) {
        setTimeout(draw, 50);
      }
    };
  }

  search.addEventListener("input", () => filter(all("#log > *")));
  document.addEventListener("tab", follow);
  document.addEventListener("visibilitychange", follow);
  follow();
}
