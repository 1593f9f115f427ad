// All tabs share one session, which another tab can end, or move to another tenant. So this page names its own tenant
// in every link and request, and says so when the console answers that it is out of date.

import { Refusal, VIEW, request } from "./api.js";
import { on, one } from "./dom.js";

/** The statuses of a session that has ended, of a deleted tenant, and of a session that is now another tenant's. */
const OUT_OF_DATE = [401, 410, 412];

/**
 * Asks the console whether this page is out of date, and shows or hides the note that says so.
 * @returns {Promise<string>} What the note says, or "".
 */
export async function checkView() {
  let reason = "";
  try {
    await request("GET", "/console/ui/current");
  } catch (error) {
    if (!(error instanceof Refusal) || !OUT_OF_DATE.includes(error.status)) {
      return ""; // nothing is known, so the note stays as it is
    }
    const message = error.status === 401 ? `this page is out of date: ${error.message}` : error.message;
    reason = `${message[0].toUpperCase()}${message.slice(1)}.`;
  }
  one("#stale span").textContent = reason;
  one("#stale").hidden = !reason;
  return reason;
}

/** @param {HTMLElement} link */
function nameView(link) {
  if (link instanceof HTMLAnchorElement) {
    const url = new URL(link.href);
    url.searchParams.set("view", VIEW);
    link.href = url.pathname + url.search + url.hash;
  }
}

/**
 * A browser does not show why a download was refused, so this asks first.
 * @param {HTMLElement} link
 * @param {Event} event
 */
async function download(link, event) {
  event.preventDefault();
  if (!(await checkView())) {
    /** @type {HTMLElement} */ (link.cloneNode()).click(); // the copy is in no document, so this listener misses it
  }
}

export function startView() {
  const address = new URL(location.href);
  if (address.searchParams.has("view")) {
    address.searchParams.delete("view"); // a reload or a bookmark then shows whichever tenant is current
    history.replaceState(null, "", address);
  }
  if (!VIEW) {
    return;
  }
  for (const type of ["click", "auxclick", "contextmenu"]) {
    on(type, 'a:is([href^="/console/"], [href^="?"]):not([data-swap], [href^="/console/signin"])', nameView);
  }
  on("click", "a[download]", download);
  addEventListener("focus", checkView);
  document.addEventListener("visibilitychange", () => document.hidden || checkView());
}
