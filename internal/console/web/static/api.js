// Requests to the console, which trades the cookie for the visitor's credential.

import { one } from "./dom.js";

export const API = "/console/ui/api";

/** Names the tenant that this page was drawn for. It is blank before signing in. */
export const VIEW = one("meta[name=view]", HTMLMetaElement).content;

export class Refusal extends Error {
  /**
   * @param {number} status It is 0 if there was no answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * Returns the answer's JSON, or throws a Refusal.
 * @param {string} method
 * @param {string} url
 * @param {FormData | object} [body]
 * @param {(share: number) => void} [sent] It is told how much of the body has gone.
 * @returns {Promise<any>}
 */
export function request(method, url, body, sent) {
  const xhr = new XMLHttpRequest(); // fetch does not tell how far an upload is
  xhr.open(method, url);
  xhr.responseType = "json";
  xhr.setRequestHeader("X-Csrf-Token", one("meta[name=csrf]", HTMLMetaElement).content);
  xhr.setRequestHeader("X-Tenon-View", VIEW);
  if (sent) {
    xhr.upload.onprogress = (event) => sent(event.loaded / event.total);
  }
  xhr.send(body instanceof FormData ? body : body && JSON.stringify(body));
  return new Promise((resolve, reject) => {
    xhr.onloadend = () => {
      if (xhr.status >= 200 && xhr.status < 300) {
        resolve(xhr.response);
      } else {
        const fallback = xhr.status ? `The console answered ${xhr.status}; try again in a moment` : "The console did not answer; check your connection, and try again";
        reject(new Refusal(xhr.status, xhr.response?.error ?? fallback));
      }
    };
  });
}
