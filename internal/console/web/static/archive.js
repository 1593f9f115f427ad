// The place where a zip is dropped, and its check.

import { API, request } from "./api.js";
import { make, one } from "./dom.js";

/** @typedef {{ok: boolean, results: {file: string, ok: boolean, output?: string}[]}} Report */

const SHOWN_FAILURES = 20;

/** @returns {File | undefined} */
export function chosenArchive() {
  return one("#archive", HTMLInputElement).files?.[0];
}

/**
 * Takes a zip that is dropped anywhere on the page.
 * @param {() => unknown} chosen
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

/** @param {Record<string, string>} fields Those that are blank are left out. */
export function archiveForm(fields) {
  const archive = chosenArchive();
  if (!archive) {
    throw new Error("Choose a zip first.");
  }
  const form = new FormData();
  Object.entries(fields).forEach(([name, value]) => value && form.append(name, value));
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

let checks = 0;

/**
 * Shows the linter's report, and returns it.
 * @param {Record<string, string>} fields
 * @returns {Promise<Report>}
 */
export async function lintArchive(fields) {
  const [turn, form, progress] = [++checks, archiveForm(fields), make("li", "busy", "Checking…")];
  /** @param {HTMLElement[]} items */
  const show = (...items) => turn === checks && one("#lint").replaceChildren(...items);
  show(progress);
  try {
    /** @type {Report} */
    const report = await request("POST", `${API}/ai/lint-archive`, form, (share) => (progress.textContent = uploadText("Checking", share)));
    const failures = report.results.filter((result) => !result.ok);
    const passed = report.results.length - failures.length;
    show(
      make("li", report.ok ? "note good" : "note warn", report.ok ? `No problem found: ${passed} of ${passed} checks passed.` : `${failures.length} of ${report.results.length} checks failed. Fix these, and drop the zip again.`),
      ...failures.slice(0, SHOWN_FAILURES).map((result) => make("li", "note bad", make("b", "", result.file), Object.assign(make("pre", "", result.output ?? ""), { tabIndex: 0 }))),
    );
    return report;
  } catch (error) {
    show();
    throw error;
  }
}
