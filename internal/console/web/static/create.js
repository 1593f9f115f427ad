// The page that makes a function.

import { API, request } from "./api.js";
import { archiveForm, chosenArchive, lintArchive, onArchive, uploadText } from "./archive.js";
import { checkSyntax, warnOnLeaving, openEditor, showFindings, submitOnCtrlS } from "./code.js";
import { on, one } from "./dom.js";
import { showError, confirmed, perform, setStatus } from "./feedback.js";
import { openTab } from "./tabs.js";

const METHODS = ["GET", "POST"];
/** @type {Record<string, string>} */
const LANGUAGES = { py: "python", js: "nodejs", mjs: "nodejs", cjs: "nodejs", go: "go", php: "php", rb: "ruby" };

const form = one("#create", HTMLFormElement);
const progress = one("#progress");
/** @param {string} name */
const field = (name) => one(`#create [name=${name}]:is(:not([type=radio]), :checked)`, HTMLInputElement);

let starter = field("language").dataset.starter ?? "";
let created = false;
const editor = await openEditor(field("language").value, () => {});
const edited = () => editor.text() !== starter;

/**
 * The linter's check of the current zip and entry point.
 * @type {Promise<import("./archive.js").Report> | undefined}
 */
let checked;

/** Lints the zip, and selects its language unless it has files of the language that is selected. */
async function inspect() {
  openTab("zip");
  showError(form);
  checked = lintArchive({ entrypoint: field("entrypoint").value });
  const report = await checked.catch((error) => {
    checked = undefined;
    showError(form, error);
  });
  const found = report?.results.map((result) => LANGUAGES[result.file.split(".").pop() ?? ""]).filter(Boolean) ?? [];
  if (found.length > 0 && !found.includes(field("language").value)) {
    one(`[name=language][value=${found[0]}]`).click();
  }
}

/**
 * Returns the body of the request that creates the function, or undefined if the visitor cancels.
 * @returns {Promise<FormData | object | undefined>}
 */
async function describe() {
  const common = { name: field("name").value, language: field("language").value };
  if (one("#zip-panel").hidden) {
    const code = editor.text();
    if (edited()) {
      setStatus(progress, "Checking…");
      await checkSyntax(editor, common.language, code);
    }
    return { ...common, code, methods: METHODS, public: field("public").checked };
  }
  const body = archiveForm({
    ...common,
    entrypoint: field("entrypoint").value,
    methods: METHODS.join(),
    public: String(field("public").checked),
  });
  const report = await (checked ?? lintArchive({ entrypoint: field("entrypoint").value })).catch(() => null);
  const question = report
    ? "The zip has problems, and may not run. Deploy it all the same?"
    : "The zip could not be checked. Deploy it all the same?";
  return report?.ok || (await confirmed(question, "Deploy")) ? body : undefined;
}

async function create() {
  try {
    const body = await describe();
    if (body) {
      setStatus(progress, "Deploying…");
      const made = await request("POST", `${API}/functions`, body, (share) => {
        if (body instanceof FormData) {
          setStatus(progress, uploadText("Deploying", share));
        }
      });
      created = true;
      sessionStorage.setItem("created", made.name);
      location.assign(`/console/functions/${made.name}`);
    }
  } finally {
    setStatus(progress, "");
  }
}

on("change", "[name=language]", async (radio) => {
  const next = radio.dataset.starter ?? "";
  const question = "Replace the code that you have written by this language's template?";
  const keep = edited() && !(await confirmed(question, "Replace"));
  editor.reset(keep ? editor.text() : next, field("language").value);
  starter = next;
  showFindings(editor, "");
});
on("change", "[name=entrypoint]", () => chosenArchive() && inspect());
on("submit", "#create", (_, event) => {
  event.preventDefault();
  perform(form, create);
});
onArchive(() => chosenArchive() && inspect());
warnOnLeaving(() => !created && edited());
submitOnCtrlS(form);
