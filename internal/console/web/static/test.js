// The test panel.

import { Refusal, request } from "./api.js";
import { make, on, one, pause } from "./dom.js";
import { perform } from "./feedback.js";
import { lineOf } from "./logs.js";
import { openTab } from "./tabs.js";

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

/** @typedef {{request_id: string, answer: Invoked | null, receipt: string, failure: string}} Call */

const SHOWN_BODY = 200_000;
const DEEPEST_INDENT = 20;
/** A call's lines are asked for with the first limit, and with the API's largest if they fill that. */
const FEW_LINES = 500;
const MOST_LINES = 10_000;

/**
 * Indents a JSON object or array, and returns any other text as it is. Only white space changes: parsing would turn
 * 10.0 into 10, round long numbers, and reorder or drop keys.
 * @param {string} text
 */
function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") {
      depth++;
      return token + newLine();
    }
    if (token === "}" || token === "]") {
      depth--;
      return newLine() + token;
    }
    return token === "," ? token + newLine() : token === ":" ? ": " : token.trim();
  });
}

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
  return indented(text);
}

/** @param {Invoked} answer */
function showAnswer(answer) {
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

/** @param {string} receipt The answer to a call that has been stored. */
function showReceipt(receipt) {
  const href = `/console/calls/${encodeURIComponent(JSON.parse(receipt).id)}`;
  one("#verdict").replaceChildren(
    make("span", "badge good", "202"),
    make("span", "", "The call is stored."),
    Object.assign(make("a", "", "See its result"), { href }),
  );
  one("#answer-body").textContent = indented(receipt);
}

/**
 * Returns the option of the stage or revision to call. An address that was typed as the path selects its own.
 * @param {string} path
 */
function targetOf(path) {
  const select = one("#test-target", HTMLSelectElement);
  const origin = path.trim().match(/^https?:\/\/[^/?#]+/)?.[0];
  const named = [...select.options].find((option) => origin && option.dataset.origin === origin);
  select.value = named?.value ?? select.value;
  return select.selectedOptions[0].dataset;
}

/**
 * Starts the test panel, and returns a function that submits it.
 * @param {string} url The function's address in the API.
 * @param {(trace: string, digest?: string) => unknown} point Marks the line that a trace of some code points to.
 */
export function startTest(url, point) {
  const form = one("#test", HTMLFormElement);
  let calls = 0;

  /**
   * @param {string} id
   * @returns {Promise<import("./logs.js").Line[]>}
   */
  async function linesOf(id, limit = FEW_LINES) {
    const { lines } = await request("GET", `${url}/logs?limit=${limit}&request_id=${encodeURIComponent(id)}`);
    return (lines?.length ?? 0) === FEW_LINES && limit === FEW_LINES ? linesOf(id, MOST_LINES) : lines ?? [];
  }

  /**
   * Shows a call's log lines. They are stored a moment after they are printed, so it reads them several times.
   * @param {Call} call
   * @param {string | undefined} digest That of the code that was called.
   */
  async function showPrinted({ request_id: id, answer }, digest, thisCall = calls) {
    let shown = 0;
    for (const wait of [100, 200, 400, 800, 1500, 3000]) {
      await pause(wait);
      const lines = await linesOf(id).catch(() => null);
      if (thisCall !== calls) {
        return;
      }
      if (lines && lines.length > shown) {
        shown = lines.length;
        const cut = shown === MOST_LINES ? [make("div", "system", "The command tenon logs has earlier lines.")] : [];
        one("#answer-log").replaceChildren(...cut, ...lines.map((line) => lineOf(line)));
        if (answer && answer.status >= 500) {
          point(lines.map((line) => line.text).join("\n"), digest);
        }
      } else if (shown === 0 && wait >= 800) {
        one("#answer-log").replaceChildren(...(lines ? [] : ["The logs cannot be read just now."]));
      }
    }
  }

  async function send() {
    calls++;
    one("#verdict").replaceChildren(make("span", "progress busy", "Calling…"));
    one("#answer").hidden = true;
    const address = `/console/ui/test/${encodeURIComponent(form.dataset.name ?? "")}`;
    const fields = Object.fromEntries(new FormData(form));
    const { stage, revision, digest } = targetOf(String(fields.path));
    /** @type {Call} */
    const call = await request("POST", address, { ...fields, stage, revision })
      .finally(() => one("#verdict").replaceChildren());
    one("#answer").hidden = false;
    one("#answer-parts").hidden = Boolean(call.failure);
    one("#answer-details").hidden = !call.answer;
    one("#answer-printed").hidden = Boolean(call.receipt) || !call.request_id;
    point(call.failure, digest); // without a failure, this clears the marks of the last call
    if (call.receipt) {
      return showReceipt(call.receipt);
    }
    if (call.request_id) {
      one("#answer-log").replaceChildren(make("span", "progress busy", "Reading…"));
      showPrinted(call, digest);
    }
    if (!call.answer) {
      throw new Refusal(502, { error: call.failure });
    }
    showAnswer(call.answer);
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    perform(form, send);
  });
  on("click", "[data-test]", (button) => {
    one("#test-target", HTMLSelectElement).value = button.dataset.test ?? "";
    openTab("code");
    one("#test [name=path]").focus();
  });
  document.addEventListener("refreshed", () => {
    // After a change of the route. A path that the visitor has typed stays.
    one("#test [name=path]", HTMLInputElement).defaultValue = one("#head").dataset.testPath ?? "/";
  });
  return () => form.requestSubmit();
}
