// A region is a part of a page that is refreshed from the server's HTML, so that only templates render anything.

import { VIEW } from "./api.js";
import { all, on, pause } from "./dom.js";
import { toast } from "./feedback.js";
import { checkView } from "./view.js";

/** @type {Map<string, number>} The latest request for each region, so that a slow answer undoes no later one. */
const latest = new Map();
let requests = 0;

/**
 * Fetches this page again, and replaces the regions with these ids, if may allows it.
 * @param {string[]} ids
 * @param {(region: HTMLElement) => boolean} [may]
 */
export async function refresh(ids, may = () => true) {
  const thisRequest = ++requests;
  ids.forEach((id) => latest.set(id, thisRequest));
  const response = await fetch(location.href, { headers: { "X-Tenon-View": VIEW } }).catch(() => null);
  if (!response?.ok || response.redirected) {
    throw new Error((await checkView()) || "This page could not be brought up to date. Reload it.");
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const focused = document.activeElement;
  for (const id of ids) {
    const region = document.getElementById(id);
    const fresh = page.getElementById(id);
    if (region && fresh && latest.get(id) === thisRequest && may(region)) {
      const hadFocus = region.contains(focused);
      Object.assign(region.dataset, fresh.dataset);
      region.replaceChildren(...fresh.childNodes);
      if (hadFocus && focused !== region) {
        region.tabIndex = -1;
        (document.getElementById(focused?.id ?? "") ?? region).focus({ preventScroll: true });
      }
    }
  }
  document.dispatchEvent(new Event("refreshed"));
}

/**
 * @param {string} url
 * @param {string} id
 */
async function swap(url, id) {
  history.replaceState(null, "", url);
  document.body.classList.add("loading");
  await refresh([id]).catch((error) => toast(error.message));
  document.body.classList.remove("loading");
}

/**
 * Reports whether a region may be refreshed in the background: it is visible, and the visitor is not using it.
 * @param {HTMLElement} region
 */
function isIdle(region) {
  const focused = document.activeElement;
  const selection = getSelection();
  const hasFocus = region.contains(focused) && focused !== region && !focused?.id; // one with an id gets it back
  const hasSelection = !selection?.isCollapsed && selection?.containsNode(region, true);
  const pageIsBusy = document.querySelector("dialog[open], [aria-disabled=true]");
  return !document.hidden && region.offsetParent !== null && !hasFocus && !hasSelection && !pageIsBusy;
}

async function keepCurrent() {
  for (let second = 1; ; second++) {
    await pause(1000);
    const due = all("[data-every]").filter((region) => second % Number(region.dataset.every) === 0 && isIdle(region));
    if (due.length > 0) {
      await refresh(due.map((region) => region.id), isIdle).catch(() => pause(10_000));
    }
  }
}

export function startRegions() {
  on("click", "a[data-swap]", (link, event) => {
    if (event instanceof MouseEvent && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      swap(link.getAttribute("href") ?? "", link.dataset.swap ?? "");
    }
  });
  let typing = 0;
  on("input", "form[data-swap]", (form) => {
    const fields = /** @type {HTMLInputElement[]} */ (all("input", form));
    clearTimeout(typing);
    const query = new URLSearchParams(fields.map((field) => [field.name, field.value]));
    typing = setTimeout(swap, 150, `?${query}`, form.dataset.swap);
  });
  keepCurrent();
}
