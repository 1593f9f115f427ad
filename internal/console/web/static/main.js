// The script of every page. It starts what all pages share, and then loads the page's own script.

import { all, on, one } from "./dom.js";
import { copy, showError } from "./feedback.js";
import { startForms } from "./forms.js";
import { startRegions } from "./regions.js";
import { startTabs } from "./tabs.js";
import { startView } from "./view.js";

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
  document.cookie = `tenon_theme=${dataset.theme}; path=/console; max-age=31536000; samesite=lax`;
}

function searchFunctions() {
  const search = document.querySelector("#search");
  if (search instanceof HTMLInputElement) {
    const rows = all("[data-search]");
    const text = search.value.trim().toLowerCase();
    rows.forEach((row) => (row.hidden = !row.dataset.search?.toLowerCase().includes(text)));
    one("#no-match").hidden = rows.some((row) => !row.hidden);
  }
}

/**
 * Opens the dialog that a button names. The button's data-fill has values for its fields and data-filled texts.
 * @param {HTMLElement} button
 */
function openDialog(button) {
  const dialog = one(`#${button.dataset.open}`, HTMLDialogElement);
  for (const [name, value] of Object.entries(JSON.parse(button.dataset.fill ?? "{}"))) {
    one(`[name=${name}]`, HTMLInputElement, dialog).value = value;
    all(`[data-filled=${name}]`, dialog).forEach((text) => (text.textContent = value));
  }
  showError(dialog);
  dialog.showModal();
}

on("click", "#theme", switchTheme);
on("click", "[data-copy]", (button) => copy(one("code", HTMLElement, button.parentElement ?? button)));
on("click", "[data-open]", openDialog);
on("click", "[data-close]", (button) => button.closest("dialog")?.close());
on("click", "[data-reload]", () => location.reload());
on("input", "#search", searchFunctions);
document.addEventListener("refreshed", searchFunctions);
addEventListener("beforeunload", (event) => {
  setTimeout(() => document.body.classList.toggle("loading", !event.defaultPrevented));
});
addEventListener("pageshow", () => document.body.classList.remove("loading"));
startView();
startTabs();
startForms();
startRegions();

/** @type {Record<string, () => Promise<unknown>>} */
const scripts = {
  welcome: () => import("./welcome.js"),
  new: () => import("./create.js"),
  function: () => import("./function.js"),
};
await scripts[document.body.dataset.page ?? ""]?.();
document.body.dataset.ready = "true";
