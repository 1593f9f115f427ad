// The test panel.

import { Refusal, request } from "./api.js";
import { make, one, pause } from "./dom.js";
import { perform } from "./feedback.js";
import { lineOf } from "./logs.js";

/**
 * @typedef {object} Invoked
 * @property {number} status
 * @property {number} latency_ms
 * @property {boolean} cold
 * @property {string} response_raw
 * @property {string} [response_base64]
 * @property {boolean} [truncated]
 * @property {Record<string, string[]>} headers
 */

const SHOWN_BODY = 200_000;

/** @param {Invoked} answer */
function bodyOf(answer) {
  const text = answer.response_raw;
  if (answer.response_base64) {
    const size = `${answer.truncated ? "Over " : ""}${atob(answer.response_base64).length}`;
    return `${size} bytes that are not text. Use curl to save them.`;
  }
  if (text.length > SHOWN_BODY || answer.truncated) {
    return `${text.slice(0, SHOWN_BODY)}\n… and more. Use curl to get it all.`;
  }
  try {
    // Parsing would round a long number, so such an answer stays as it came.
    return /^\s*[[{]/.test(text) && !/\d{16}/.test(text) ? JSON.stringify(JSON.parse(text), null, 2) : text;
  } catch {
    return text;
  }
}

/** @param {Invoked} answer */
function show(answer) {
  const tone = answer.status < 400 ? "good" : answer.status < 500 ? "warn" : "bad";
  one("#verdict").replaceChildren(
    make("span", `badge ${tone}`, String(answer.status)),
    make("span", "", `${answer.latency_ms} ms`),
    make("span", "", answer.cold ? "Cold start" : "Warm"),
  );
  one("#answer-body").textContent = bodyOf(answer);
  one("#answer-headers").textContent = Object.entries(answer.headers)
    .flatMap(([name, values]) => values.map((value) => `${name}: ${value}`))
    .join("\n");
}

/**
 * Starts the test panel, and returns a function that submits it.
 * @param {string} url The function's address in the API.
 * @param {(trace: string) => unknown} point Marks in the editor the line that a stack trace points to.
 */
export function startTest(url, point) {
  const form = one("#test", HTMLFormElement);
  let calls = 0;

  /**
   * Shows a call's log lines. They are stored a moment after they are printed, so it reads them several times.
   * @param {{began: string, ended: string, answer?: Invoked}} call
   */
  async function showPrinted({ began, ended, answer }, thisCall = calls) {
    const until = Date.parse(ended) + 2000; // a line has the time at which it was read
    for (const wait of [100, 200, 400, 800, 1500, 3000]) {
      await pause(wait);
      /** @type {{lines: import("./logs.js").Line[]} | null} */
      const page = await request("GET", `${url}/logs?limit=500&since=${began}`).catch(() => null);
      if (thisCall !== calls) {
        return;
      }
      const lines = page?.lines.filter((line) => Date.parse(line.time) <= until) ?? [];
      if (lines.length > 0 || wait >= 800) {
        one("#answer-log").replaceChildren(...(page ? lines.map(lineOf) : ["The logs cannot be read just now."]));
      }
      if (answer && answer.status >= 500 && lines.length > 0) {
        point(lines.map((line) => line.text).join("\n"));
      }
    }
  }

  async function send() {
    calls++;
    one("#verdict").replaceChildren(make("span", "progress busy", "Calling…"));
    one("#answer").hidden = true;
    const target = `/console/ui/test/${encodeURIComponent(form.dataset.name ?? "")}`;
    const fields = Object.fromEntries(new FormData(form));
    const call = await request("POST", target, fields).finally(() => one("#verdict").replaceChildren());
    one("#answer").hidden = false;
    one("#answer-parts").hidden = !call.answer;
    one("#answer-log").replaceChildren(make("span", "progress busy", "Reading…"));
    showPrinted(call);
    if (!call.answer) {
      point(call.failure);
      throw new Refusal(502, call.failure);
    }
    show(call.answer);
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    perform(form, send);
  });
  return () => form.requestSubmit();
}
