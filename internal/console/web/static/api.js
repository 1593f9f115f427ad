// Requests to the console, which exchanges the session's cookie for the visitor's credential.

import { one } from "./dom.js";

export const API = "/console/ui/api";

/** Identifies the tenant that this page was rendered for. It is blank before signing in. */
export const VIEW = one("meta[name=view]", HTMLMetaElement).content;

export class Refusal extends Error {
  /**
   * @param {number} status The HTTP status, or 0 if there was no response.
   * @param {{error: string, file?: string, line?: number, log?: string}} body The last three are for refused code.
   */
  constructor(status, { error, file = "", line = 0, log = "" }) {
    super(error);
    this.status = status;
    this.file = file;
    this.line = line;
    this.log = log;
  }
}

/**
 * Returns the answer's JSON, or throws a Refusal.
 * @param {string} method
 * @param {string} url
 * @param {FormData | object} [body]
 * @param {object} [options]
 * @param {Record<string, string>} [options.headers]
 * @param {(share: number) => unknown} [options.sent] Called with the fraction of the body that has been uploaded.
 * @returns {Promise<any>}
 */
export function request(method, url, body, { headers = {}, sent } = {}) {
  const xhr = new XMLHttpRequest(); // fetch does not report an upload's progress
  xhr.open(method, url);
  xhr.responseType = "json";
  xhr.setRequestHeader("X-Csrf-Token", one("meta[name=csrf]", HTMLMetaElement).content);
  xhr.setRequestHeader("X-Tenon-View", VIEW);
  Object.entries(headers).forEach(([name, value]) => xhr.setRequestHeader(name, value));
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
        reject(new Refusal(xhr.status, { error: fallback, ...xhr.response }));
      }
    };
  });
}
