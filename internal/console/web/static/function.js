// A function's page: deploying its code, and following its build.

import { API, Refusal, request } from "./api.js";
import { archiveForm, lintArchive, onArchive, uploadText } from "./archive.js";
import { checkSyntax, warnOnLeaving, openEditor, showFindings, submitOnCtrlS } from "./code.js";
import { one, pause } from "./dom.js";
import { showError, confirmed, perform, setStatus } from "./feedback.js";
import { startLogs } from "./logs.js";
import { refresh } from "./regions.js";
import { startTest } from "./test.js";

const head = one("#head");
const progress = one("#progress");
const url = API + head.dataset.path;

/** Returns once the page shows a function that is not being built. */
async function awaitBuild() {
  while (head.dataset.state === "building") {
    setStatus(progress, "Building…");
    await pause(400);
    if ((await request("GET", url)).state !== "building") {
      await refresh(["head", "address", "revisions-panel"]);
    }
  }
}

/** Returns why the deployed code does not build or load, or "". */
function trace() {
  return head.querySelector("[data-trace]")?.textContent ?? "";
}

/** @param {HTMLFormElement} form */
async function startEditing(form) {
  const language = form.dataset.language ?? "";
  let revision = Number(form.dataset.revision);
  const showState = () => {
    if (!progress.classList.contains("busy")) {
      setStatus(progress, editor.text() === deployed ? "" : "Not deployed yet");
    }
  };
  const editor = await openEditor(language, showState);
  let deployed = editor.text();

  /**
   * Deploys code. If someone has deployed a newer revision, it asks first, and returns undefined if that is to stay.
   * @param {string} code
   * @returns {Promise<{revision: number} | undefined>}
   */
  async function put(code, replaces = revision) {
    try {
      return await request("PUT", `${url}/code`, { code, replaces });
    } catch (error) {
      const conflict = error instanceof Refusal && error.status === 409;
      const current = conflict ? (await request("GET", url)).revision : replaces;
      if (current === replaces) {
        throw error;
      }
      await refresh(["head", "revisions-panel"]);
      const question = `Revision ${current} was deployed after you opened revision ${revision}. ` +
        "Replace it by your code? It stays among the revisions.";
      return (await confirmed(question, "Replace it")) ? put(code, current) : undefined;
    }
  }

  async function settle() {
    await awaitBuild();
    showFindings(editor, Number(head.dataset.revision) === revision ? trace() : "");
    setStatus(progress, "");
    showState();
  }

  async function deploy() {
    const code = editor.text();
    setStatus(progress, "Checking…");
    await checkSyntax(editor, language, code);
    setStatus(progress, "Deploying…");
    const result = await put(code);
    if (result) {
      deployed = code;
      revision = result.revision;
      await refresh(["head", "revisions-panel"]);
      await settle();
      setStatus(progress, trace() ? "" : `Revision ${revision} is live`);
    }
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    await perform(form, () => deploy().finally(() => progress.classList.remove("busy")));
    if (progress.textContent?.endsWith("…") || editor.text() !== deployed) {
      showState();
    }
  });
  warnOnLeaving(() => editor.text() !== deployed);
  submitOnCtrlS(form);
  /** @param {string} output */
  const point = (output) => editor.text() === deployed && showFindings(editor, output);
  return { settle, point };
}

/** @param {HTMLFormElement} form */
function startUploading(form) {
  const { language = "", entrypoint = "" } = form.dataset;
  /** @type {Promise<import("./archive.js").Report | void> | undefined} */
  let checked;
  onArchive(() => {
    showError(form);
    checked = lintArchive({ language, entrypoint }).catch((error) => showError(form, error));
  });
  async function deploy() {
    const body = archiveForm({});
    const question = "The zip has not passed its check, and may not run. Deploy it all the same?";
    if ((await checked)?.ok || (await confirmed(question, "Deploy"))) {
      const sent = (/** @type {number} */ share) => setStatus(progress, uploadText("Deploying", share));
      const upload = request("PUT", `${url}/archive`, body, sent);
      await upload.finally(() => setStatus(progress, ""));
      location.reload();
    }
  }
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    perform(form, deploy);
  });
  return { settle: () => awaitBuild().finally(() => setStatus(progress, "")), point() {} };
}

const form = one("#deploy, #upload", HTMLFormElement);
const code = form.id === "deploy" ? await startEditing(form) : startUploading(form);
const test = startTest(url, code.point);
startLogs(url);

// A new function is called once. The flag for that is in sessionStorage: in the address, any link could run a function.
const justCreated = head.dataset.path === `/functions/${sessionStorage.getItem("created")}`;
sessionStorage.removeItem("created");
code.settle().then(() => justCreated && !trace() && test(), (error) => showError(form, error));
