// The tab <name>-tab shows the panel <name>-panel, and is in the address as #<name>.

import { all, on, one } from "./dom.js";

function show() {
  const tabs = all("[role=tab]");
  const inAddress = tabs.find((tab) => `#${tab.id}` === `${location.hash}-tab`);
  const chosen = inAddress ?? tabs.find((tab) => tab.ariaSelected === "true") ?? tabs[0];
  for (const tab of tabs) {
    tab.ariaSelected = String(tab === chosen);
    tab.tabIndex = tab === chosen ? 0 : -1;
    one(`#${tab.getAttribute("aria-controls")}`).hidden = tab !== chosen;
  }
  document.dispatchEvent(new Event("tab"));
}

/** @param {string} name */
export function openTab(name) {
  history.replaceState(null, "", `#${name}`);
  show();
}

export function startTabs() {
  on("click", "[role=tab]", (tab) => openTab(tab.id.replace(/-tab$/, "")));
  on("keydown", "[role=tab]", (tab, event) => {
    const tabs = all("[role=tab]");
    const at = tabs.indexOf(tab);
    const { key } = /** @type {KeyboardEvent} */ (event);
    const to = { ArrowLeft: at - 1, ArrowRight: (at + 1) % tabs.length, Home: 0, End: -1 }[key];
    if (to !== undefined) {
      event.preventDefault();
      tabs.at(to)?.focus();
      tabs.at(to)?.click();
    }
  });
  addEventListener("hashchange", show);
  show();
}
