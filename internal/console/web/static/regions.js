// A region is a part of a page that is refreshed from the server's HTML, so that only templates render anything.
//
//   data-every    on a region: the seconds between its refreshes, while it is in view and not in use
//   data-follows  on a region: the id of another, with which it is refreshed whenever that one's data-stamp changes
//   data-fallback on a region that is a list: what to choose if its choice is gone, in place of the first
//   data-swap     on a link or a form: the region that shows its result
//   data-show     on such a link: go to the region afterwards

import { VIEW } from "./api.js";
import { all, on, one, pause } from "./dom.js";
import { toast } from "./feedback.js";
import { openTab } from "./tabs.js";
import { checkView } from "./view.js";

/** @type {Map<string, number>} The latest request for each region, so that a slow answer undoes no later one. */
const latest = new Map();
let requests = 0;

/**
 * Gives a region the content of its fresh copy. The focus, what is unfolded and a list's choice stay as they are.
 * @param {HTMLElement} region
 * @param {HTMLElement} fresh
 */
function replace(region, fresh) {
  const focused = document.activeElement;
  const hadFocus = region.contains(focused) && focused !== region;
  const choice = region instanceof HTMLSelectElement ? region.value : undefined;
  const unfolded = all("details[id][open]", region).map((details) => details.id);
  Object.assign(region.dataset, fresh.dataset);
  if (region.role !== "tabpanel") {
    region.hidden = fresh.hidden;
  }
  region.replaceChildren(...fresh.childNodes);
  unfolded.forEach((id) => document.getElementById(id)?.setAttribute("open", ""));
  if (region instanceof HTMLSelectElement) {
    const kept = [...region.options].some((option) => option.value === choice);
    region.value = (kept ? choice : region.dataset.fallback) ?? region.options[0].value;
  }
  if (hadFocus) {
    region.tabIndex = -1;
    (document.getElementById(focused?.id ?? "") ?? region).focus({ preventScroll: true });
  }
}

/**
 * Fetches this page again, and replaces the regions with these ids, if may allows it.
 * @param {string[]} ids
 * @param {(region: HTMLElement) => boolean} [may]
 */
export async function refresh(ids, may = () => true) {
  const thisRequest = ++requests;
  ids.forEach((id) => latest.set(id, thisRequest));
  const headers = { "X-Tenon-View": VIEW, "X-Tenon-Regions": ids.join(" ") };
  const response = await fetch(location.href, { headers }).catch(() => null);
  if (!response?.ok || response.redirected) {
    throw new Error((await checkView()) || "This page could not be brought up to date. Reload it.");
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const id of ids) {
    const region = document.getElementById(id);
    const fresh = page.getElementById(id);
    if (region && fresh && latest.get(id) === thisRequest && may(region)) {
      const followers = region.dataset.stamp === fresh.dataset.stamp ? [] : all(`[data-follows="${id}"]`);
      for (const each of [region, ...followers.filter((follower) => !ids.includes(follower.id))]) {
        const copy = page.getElementById(each.id);
        if (copy) {
          replace(each, /** @type {HTMLElement} */ (copy.cloneNode(true))); // one region may hold another
        }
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
 * Follows a link by refreshing its region, which may be in another tab.
 * @param {HTMLElement} link
 */
async function followLink(link) {
  const id = link.dataset.swap ?? "";
  await swap(link.getAttribute("href") ?? "", id);
  const region = one(`#${id}`);
  if (region.closest("[role=tabpanel][hidden]")) {
    openTab(location.hash.slice(1));
  }
  if (region.hidden) {
    one("[role=tab][aria-selected=true]").focus(); // the link has closed the region, and gone with it
  } else if ("show" in link.dataset) {
    region.tabIndex = -1;
    region.focus({ preventScroll: true });
    region.scrollIntoView({ block: region.getBoundingClientRect().top < 0 ? "start" : "nearest" });
  }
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
      followLink(link);
    }
  });
  let typing = 0;
  on("input", "form[data-swap]", (form) => {
    const fields = /** @type {HTMLInputElement[]} */ (all("input, select", form));
    clearTimeout(typing);
    const query = new URLSearchParams(fields.map((field) => [field.name, field.value]));
    typing = setTimeout(swap, 150, `?${query}${location.hash}`, form.dataset.swap);
  });
  document.addEventListener("tab", () => {
    const opened = all("[role=tabpanel][data-every]:not([hidden])").map((panel) => panel.id);
    if (opened.length > 0) {
      refresh(opened, isIdle).catch(() => {}); // the next one in the background tries again
    }
  });
  keepCurrent();
}
