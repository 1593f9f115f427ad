// A form with data-api="METHOD /path" sends its fields there as JSON. It may also have:
//
//   data-operator              the path is one of the operator's
//   data-json                  more of the body; on a checkbox, only if that is ticked
//   data-confirm, -verb, -word a question first, its button, and what must be typed
//   data-go                    where to go afterwards, or "reload"
//   data-refresh, -done        the regions to renew, and what to say
//   data-reveal="id field"     where to show a field of the answer
//
// {name} in a path or in a field's name stands for that field's value, and a / in a name goes one level down.
// A field whose name starts with _ is not sent. A field may have data-list, -needed, -null, -optional or -changed.

import { API, request } from "./api.js";
import { all, on, one } from "./dom.js";
import { confirmed, perform, toast } from "./feedback.js";
import { refresh } from "./regions.js";

/**
 * @param {HTMLElement} form
 * @param {string} text
 * @param {(value: string) => string} [encode]
 */
function fill(form, text, encode = encodeURIComponent) {
  return text.replace(/\{(\w+)\}/g, (_, name) => encode(one(`[name=${name}]`, HTMLInputElement, form).value.trim()));
}

/**
 * Returns undefined for a field that is not to be sent.
 * @param {HTMLElement} form
 * @param {HTMLInputElement} field
 * @returns {unknown}
 */
function valueOf(form, field) {
  const { dataset, value } = field;
  if ("list" in dataset) {
    const ticked = all(`[name=${field.name}]:checked`, form).map((box) => box.getAttribute("value"));
    if (ticked.length === 0 && dataset.needed) {
      throw new Error(dataset.needed);
    }
    return ticked;
  }
  if (field.name.startsWith("_") || ("optional" in dataset && !value.trim()) || ("changed" in dataset && value === field.defaultValue)) {
    return undefined;
  }
  if ("null" in dataset) {
    return null;
  }
  return { checkbox: field.checked, number: Number(value) }[field.type] ?? value;
}

/** @param {HTMLElement} form */
function bodyOf(form) {
  /** @type {Record<string, unknown>} */
  const body = {};
  for (const field of /** @type {HTMLInputElement[]} */ (all("[name]", form))) {
    const value = valueOf(form, field);
    const [name, inner] = field.name.split("/");
    if (value !== undefined) {
      body[name] = inner ? { [fill(form, inner, String)]: value } : value;
    }
  }
  return Object.assign(body, ...[form, ...all("[data-json]:checked", form)].map((part) => JSON.parse(part.dataset.json ?? "{}")));
}

/** @param {HTMLElement} form */
async function send(form) {
  const { api = "", go, done, reveal, refresh: regions } = form.dataset;
  const [method, path] = api.split(" ");
  const base = "operator" in form.dataset ? "/console/ui/operator" : API;
  const answer = await request(method, base + fill(form, path), method === "DELETE" ? undefined : bodyOf(form));
  if (go) {
    return go === "reload" ? location.reload() : location.assign(fill(form, go));
  }
  if (reveal) {
    const [id, field] = reveal.split(" ");
    one(`#${id} code`).textContent = answer[field];
    one(`#${id}`).hidden = false;
    one(`#${id}`).focus();
  }
  await refresh(regions?.split(" ") ?? []);
  if (done) {
    toast(done);
  }
}

export function startForms() {
  on("submit", "form[data-api]", async (form, event) => {
    event.preventDefault();
    const { confirm, verb = "Go on", word } = form.dataset;
    if (!confirm || (await confirmed(confirm, verb, word))) {
      await perform(form, () => send(form));
    }
  });
}
