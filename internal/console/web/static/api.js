// Requests to the console, which exchanges the session's cookie for the visitor's credential.

import { one } from "./dom.js";

export const API = "/console/ui/api";

/** Identifies the tenant that this page was rendered for. It is blank before signing in. */
export const VIEW = one("meta[name=view]", HTMLMetaElement).content;

export class Refusal extends Error {
  /**
   * @param {number} status The HTTP status, or 0 if there was no response.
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
 * @param {(share: number) => void} [sent] Called with the fraction of the body that has been uploaded.
 * @returns {Promise<any>}
 */
export function request(method, url, body, sent) {
  const xhr = new XMLHttpRequest(); // fetch does not report an upload's progress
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
        const fallback = xhr.status
          ? `The console answered ${xhr.status}; try again in a moment`
          : "The console did not answer; check your connection, and try again";
        reject(new Refusal(xhr.status, xhr.response?.error ?? fallback));
      }
    };
  });
}
