// Shows the progress of a tenant that was not served yet when its owner signed in.

import { API, Refusal, request } from "./api.js";
import { one, pause } from "./dom.js";
import { showError } from "./feedback.js";

/** @typedef {{ready: boolean, stages: {name: string, ready: boolean, message: string}[]}} Status */

let over = false;

/** @param {Status} status */
function show(status) {
  for (const stage of status.stages) {
    one(`[data-stage=${stage.name}]`).className = stage.ready ? "done" : "busy";
    one(`[data-stage=${stage.name}] small`).textContent = stage.message;
  }
  showError(one("#welcome"));
  if (status.ready) {
    over = true;
    setTimeout(() => location.replace("/console/functions"), 600); // long enough to be seen
  }
}

async function ask() {
  try {
    show(await request("GET", `${API}/ns/status`));
  } catch (error) {
    showError(one("#welcome"), error);
    if (error instanceof Refusal && error.status >= 400 && error.status < 429) {
      over = true;
      document.querySelector(".stages .busy")?.classList.remove("busy");
    }
  }
}

async function follow() {
  for (let wait = 100; !over; wait = Math.min(wait * 1.2, 2000)) {
    await ask();
    await pause(wait);
  }
}

follow();
