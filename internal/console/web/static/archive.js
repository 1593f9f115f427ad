// The drop zone for a zip, and the linter's check of that zip.

import { API, request } from "./api.js";
import { make, one } from "./dom.js";

/** @typedef {{ok: boolean, results: {file: string, ok: boolean, output?: string}[]}} Report */

const SHOWN_FAILURES = 20;

/** @returns {File | undefined} */
export function chosenArchive() {
  return one("#archive", HTMLInputElement).files?.[0];
}

/**
 * Listens for a zip that is chosen, or dropped anywhere on the page.
 * @param {() => unknown} chosen Called after each choice.
 */
export function onArchive(chosen) {
  const input = one("#archive", HTMLInputElement);
  input.addEventListener("change", () => {
    one("#archive-name").textContent = chosenArchive()?.name ?? "Drop a zip here, or choose one";
    chosen();
  });
  for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    document.addEventListener(type, (event) => {
      if (event.dataTransfer?.types.includes("Files")) {
        event.preventDefault();
        event.stopPropagation(); // or the editor would take it for text
        one("#drop").classList.toggle("over", type === "dragover");
        if (type === "drop") {
          input.files = event.dataTransfer.files;
          input.dispatchEvent(new Event("change"));
        }
      }
    }, { capture: true });
  }
}

/** @param {Record<string, string | number | boolean>} fields Sent with the zip, except for those that are blank. */
export function archiveForm(fields) {
  const archive = chosenArchive();
  if (!archive) {
    throw new Error("Choose a zip first.");
  }
  const form = new FormData();
  Object.entries(fields).forEach(([name, value]) => value && form.append(name, String(value)));
  form.append("archive", archive);
  return form;
}

/**
 * @param {string} doing
 * @param {number} share
 */
export function uploadText(doing, share) {
  return share < 1 ? `Uploading, ${Math.floor(share * 100)}%…` : `${doing}…`;
}

/** Counts the checks, so that only the latest shows its report. */
let checks = 0;

/**
 * Shows the linter's report, and returns it.
 * @param {Record<string, string>} fields
 * @returns {Promise<Report>}
 */
export async function lintArchive(fields) {
  const thisCheck = ++checks;
  const form = archiveForm(fields);
  const progress = make("li", "busy", "Checking…");
  /** @param {HTMLElement[]} items */
  const show = (...items) => thisCheck === checks && one("#lint").replaceChildren(...items);
  show(progress);
  try {
    /** @type {Report} */
    const report = await request("POST", `${API}/ai/lint-archive`, form, {
      sent: (share) => (progress.textContent = uploadText("Checking", share)),
    });
    const failures = report.results.filter((result) => !result.ok);
    const passed = report.results.length - failures.length;
    const summary = report.ok
      ? `No problem found: ${passed} of ${passed} checks passed.`
      : `${failures.length} of ${report.results.length} checks failed. Fix these, and drop the zip again.`;
    const details = failures.slice(0, SHOWN_FAILURES).map((result) => {
      const output = Object.assign(make("pre", "", result.output ?? ""), { tabIndex: 0 });
      return make("li", "note bad", make("b", "", result.file), output);
    });
    show(make("li", report.ok ? "note good" : "note warn", summary), ...details);
    return report;
  } catch (error) {
    show();
    throw error;
  }
}
