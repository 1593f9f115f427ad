// The first request makes the tenant, and waits for it. Those beside it show how far that is.

import { API, Refusal, request } from "./api.js";
import { one, pause } from "./dom.js";
import { complain } from "./feedback.js";

/** @typedef {{ready: boolean, stages: {name: string, ready: boolean, message: string}[]}} Status */

let over = false;
let open = 0;

/** @param {Status} status */
function show(status) {
  for (const stage of status.stages) {
    one(`[data-stage=${stage.name}]`).className = stage.ready ? "done" : "busy";
    one(`[data-stage=${stage.name}] small`).textContent = stage.message;
  }
  complain(one("#welcome"));
  if (status.ready) {
    over = true;
    setTimeout(() => location.replace("/console/functions"), 600); // long enough to be seen
  }
}

async function ask() {
  open++;
  try {
    const status = await request("GET", `${API}/ns/status`);
    if (!over) {
      show(status);
    }
  } catch (error) {
    complain(one("#welcome"), error);
    if (error instanceof Refusal && error.status >= 400 && error.status < 429) {
      over = true;
      document.querySelector(".stages .busy")?.classList.remove("busy");
    }
  }
  open--;
}

async function follow() {
  for (let wait = 100; !over; wait = Math.min(wait * 1.2, 2000)) {
    if (open < 4) {
      ask();
    }
    await pause(wait);
  }
}

follow();
