// The dialog that promotes a revision. Only production can take one gradually.

import { one } from "./dom.js";

export function startPromote() {
  const dialog = one("#promote", HTMLDialogElement);
  const gradually = one("#promote-gradually input", HTMLInputElement);
  function update() {
    const toProduction = one("#promote-to", HTMLSelectElement).value === "production";
    one("#promote-gradually").hidden = !toProduction;
    one("#rollout-plan", HTMLFieldSetElement).disabled = !toProduction || !gradually.checked;
  }
  dialog.addEventListener("change", update);
  dialog.addEventListener("focusin", update); // a refresh may have changed the choice while it was closed
}
