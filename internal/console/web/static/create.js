// The page that makes a function.

import { API, request } from "./api.js";
import { archiveForm, chosenArchive, lintArchive, onArchive, uploadText } from "./archive.js";
import { checkSyntax, guard, openEditor, showFindings, submitOnCtrlS } from "./code.js";
import { on, one } from "./dom.js";
import { complain, confirmed, perform, say } from "./feedback.js";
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

/** @type {Promise<import("./archive.js").Report> | undefined} The check of the zip, language and entry point as they are. */
let checked;

/** Takes the language from the zip, unless that has files of the one that is chosen. */
async function inspect() {
  openTab("zip");
  complain(form);
  checked = lintArchive({ entrypoint: field("entrypoint").value });
  const report = await checked.catch((error) => ((checked = undefined), complain(form, error)));
  const found = report?.results.map((result) => LANGUAGES[result.file.split(".").pop() ?? ""]).filter(Boolean) ?? [];
  if (found.length > 0 && !found.includes(field("language").value)) {
    one(`[name=language][value=${found[0]}]`).click();
  }
}

/** @returns {Promise<FormData | object | undefined>} */
async function describe() {
  const common = { name: field("name").value, language: field("language").value };
  if (one("#zip-panel").hidden) {
    const code = editor.text();
    if (edited()) {
      say(progress, "Checking…");
      await checkSyntax(editor, common.language, code);
    }
    return { ...common, code, methods: METHODS, public: field("public").checked };
  }
  const body = archiveForm({ ...common, entrypoint: field("entrypoint").value, methods: METHODS.join(), public: String(field("public").checked) });
  const report = await (checked ?? lintArchive({ entrypoint: field("entrypoint").value })).catch(() => null);
  const sound = report?.ok || (await confirmed(report ? "The zip has problems, and may not run. Deploy it all the same?" : "The zip could not be checked. Deploy it all the same?", "Deploy"));
  return sound ? body : undefined;
}

async function create() {
  try {
    const body = await describe();
    if (body) {
      say(progress, "Deploying…");
      const made = await request("POST", `${API}/functions`, body, (share) => body instanceof FormData && say(progress, uploadText("Deploying", share)));
      created = true;
      sessionStorage.setItem("created", made.name);
      location.assign(`/console/functions/${made.name}`);
    }
  } finally {
    say(progress, "");
  }
}

on("change", "[name=language]", async (radio) => {
  const next = radio.dataset.starter ?? "";
  const keep = edited() && !(await confirmed("Replace the code that you have written by this language's template?", "Replace"));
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
guard(() => !created && edited());
submitOnCtrlS(form);
