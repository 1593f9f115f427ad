// Showing the visitor progress and errors, and asking for confirmation.

import { Refusal } from "./api.js";
import { make, one } from "./dom.js";

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  one("#toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => one("#toast").replaceChildren(), 2500 + 50 * text.length);
}

/**
 * @param {HTMLElement} element
 * @param {string} text If it ends in an ellipsis, a spinner is shown too.
 */
export function setStatus(element, text) {
  element.textContent = text;
  element.classList.toggle("busy", text.endsWith("…"));
}

/**
 * Shows an error in the container's [data-problem] element, or else as a toast. With no error it clears that element.
 * @param {HTMLElement} container
 * @param {unknown} [error]
 */
export function showError(container, error) {
  const text = error instanceof Error ? error.message.trim() : "";
  const sentence = text && text[0].toUpperCase() + text.slice(1) + (/[.?]$|\n/.test(text) ? "" : ".");
  const target = container.querySelector("[data-problem]");
  if (!(target instanceof HTMLElement)) {
    if (text) {
      toast(sentence);
    }
    return;
  }
  target.textContent = sentence;
  target.hidden = !text;
  target.tabIndex = text.includes("\n") ? 0 : -1;
  if (error instanceof Refusal && error.status === 401) {
    const signIn = link("Sign in, in a new tab", "/console/signin");
    target.append(" ", signIn, ", and then try again here. What you have typed stays.");
  } else if (error instanceof Refusal && error.status === 403 && text.includes("quota")) {
    target.append(" ", link("See your quotas", "/console/quota"), ".");
  }
  if (text) {
    target.scrollIntoView({ block: "nearest" });
  }
}

/**
 * @param {string} text
 * @param {string} href
 */
function link(text, href) {
  return Object.assign(make("a", "", text), { href, target: "_blank" });
}

/**
 * Runs a form's work and shows its error. Meanwhile the form's button is busy, and further submissions are ignored.
 * @param {HTMLElement} form
 * @param {() => Promise<unknown>} work
 */
export async function perform(form, work) {
  const button = one("button:not([type=button])", HTMLButtonElement, form);
  if (button.ariaDisabled) {
    return;
  }
  button.ariaDisabled = "true"; // with the attribute disabled, it would lose the focus
  showError(form);
  try {
    await work();
  } catch (error) {
    showError(form, error);
  } finally {
    button.ariaDisabled = null;
  }
}

/**
 * @param {string} question
 * @param {string} verb
 * @param {string} [word] A word that the visitor must type to confirm.
 * @returns {Promise<boolean>}
 */
export function confirmed(question, verb, word = "") {
  const dialog = one("#confirm", HTMLDialogElement);
  const input = one("#confirm input", HTMLInputElement);
  const yes = one("#confirm [value=yes]", HTMLButtonElement);
  one("#confirm-text").textContent = question;
  one("#confirm label").hidden = !word;
  one("#confirm label b").textContent = word;
  yes.textContent = verb;
  yes.disabled = word !== "";
  input.value = dialog.returnValue = "";
  input.oninput = () => (yes.disabled = input.value.trim() !== word);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

/** @param {HTMLElement} code */
export async function copy(code) {
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    toast("Copied.");
  } catch {
    getSelection()?.selectAllChildren(code); // a page without TLS has no clipboard
    toast(document.execCommand("copy") ? "Copied." : "It is selected. Press Ctrl-C to copy it.");
  }
}
