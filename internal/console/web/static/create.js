// The page that makes a function.

import { API, Refusal } from "./api.js";
import { archiveForm, chosenArchive, lintArchive, onArchive } from "./archive.js";
import { checkSyntax, warnOnLeaving, openEditor, showFindings, submitOnCtrlS } from "./code.js";
import { DOES_NOT_RUN, sendDeploy } from "./deploy.js";
import { on, one } from "./dom.js";
import { showError, confirmed, perform, setStatus } from "./feedback.js";
import { guessLanguage } from "./guess.js";
import { openTab } from "./tabs.js";

const METHODS = ["GET", "POST"];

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

/** Lints the zip, and returns the paths of its source files. */
async function inspect() {
  openTab("zip");
  showError(form);
  checked = lintArchive({ entrypoint: field("entrypoint").value });
  const report = await checked.catch((error) => {
    checked = undefined;
    showError(form, error);
  });
  return report?.results.map((result) => result.file) ?? [];
}

/** Lints a new zip, and selects its language. */
async function takeArchive() {
  const archive = chosenArchive();
  const paths = await inspect();
  if (archive === chosenArchive()) {
    one(`[name=language][value=${guessLanguage(paths, field("language").value)}]`).click();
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

/**
 * Creates the function, and goes to its page. A function whose code does not run is kept, and its page says why.
 * @param {string} name
 * @param {FormData | object} body
 */
async function deploy(name, body) {
  try {
    await sendDeploy(`${API}/functions/${name}`, body, (status) => setStatus(progress, status), `${API}/functions`);
    sessionStorage.setItem("created", name);
  } catch (error) {
    if (!(error instanceof Refusal) || error.status !== DOES_NOT_RUN) {
      throw error;
    }
  }
  created = true;
  location.assign(`/console/functions/${name}`);
}

async function create() {
  try {
    const body = await describe();
    if (body) {
      await deploy(field("name").value, body);
    }
  } finally {
    setStatus(progress, "");
  }
}

on("change", "[name=language]", async (radio) => {
  history.replaceState(null, "", `?language=${field("language").value}${location.hash}`); // for the way back
  const next = radio.dataset.starter ?? "";
  const question = "Replace the code that you have written by this language's template?";
  const keep = edited() && !(await confirmed(question, "Replace"));
  editor.reset(keep ? editor.text() : next, field("language").value);
  starter = next;
  showFindings(editor, []);
});
on("change", "[name=entrypoint]", () => chosenArchive() && inspect());
on("submit", "#create", (_, event) => {
  event.preventDefault();
  perform(form, create);
});
onArchive(() => chosenArchive() && takeArchive());
addEventListener("pageshow", (event) => event.persisted && created && location.reload()); // its name is taken now
warnOnLeaving(() => !created && edited());
submitOnCtrlS(form);
