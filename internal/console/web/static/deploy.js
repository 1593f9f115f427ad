// Sending a deploy: following its build, and showing why its code was refused.

import { Refusal, request } from "./api.js";
import { uploadText } from "./archive.js";
import { pause } from "./dom.js";

/**
 * The answer to a deploy.
 * @typedef {object} Deployed
 * @property {string} uid
 * @property {number} revision The one in production.
 * @property {string} code_digest That of production.
 * @property {{revision: number, code_digest: string}} [deployed]
 * @property {boolean} [unchanged]
 * @property {string} [unchecked] Why the code was not loaded first.
 * @property {boolean} live
 */

/** The status with which the console refuses code that does not build or load. */
export const DOES_NOT_RUN = 422;

/** How many seconds the console may hold a deploy for its build. A zip gets more, since it must then be sent again. */
const WAIT = { text: 2, zip: 20 };
const BUILD_POLL = 400;

/**
 * Returns once a build has ended, or a later deploy has replaced it.
 * @param {string} url The build's address in the API.
 */
async function awaitBuild(url) {
  for (let status = "pending"; status === "pending" || status === "running"; ) {
    await pause(BUILD_POLL);
    try {
      const answer = await request("GET", url);
      status = answer.status;
    } catch (error) {
      if (error instanceof Refusal && error.status === 404) {
        return;
      }
      throw error;
    }
  }
}

/**
 * Deploys code, however long its build takes.
 * @param {string} url The function's address in the API.
 * @param {FormData | object} body
 * @param {(status: string) => void} report Called with what is being done.
 * @param {string} [create] The address to POST to first, for a function that does not exist yet.
 * @returns {Promise<Deployed>}
 */
export async function sendDeploy(url, body, report, create) {
  const zip = body instanceof FormData;
  const options = {
    headers: { Prefer: `wait=${zip ? WAIT.zip : WAIT.text}` },
    sent: (/** @type {number} */ share) => zip && report(uploadText("Deploying", share)),
  };
  const put = () => request("PUT", `${url}/${zip ? "archive" : "code"}`, body, options);
  report("Deploying…");
  let answer = await (create ? request("POST", create, body, options) : put());
  while (answer.build) {
    report("Building…");
    await awaitBuild(`${url}/builds/${encodeURIComponent(answer.package)}`);
    report("Deploying…");
    answer = await put();
  }
  return answer;
}

/**
 * Returns, in words, what a deploy has done.
 * @param {Deployed} answer
 * @param {string} stage Blank for a preview.
 */
export function outcomeOf(answer, stage) {
  const revision = answer.deployed?.revision ?? answer.revision;
  const where = stage === "production" ? "" : ` in ${stage}`;
  if (!stage) {
    return `Revision ${revision} is ready to preview`;
  }
  if (answer.unchanged) {
    return `Nothing changed: revision ${revision} is live${where} already`;
  }
  return answer.live ? `Revision ${revision} is live${where}` : `Revision ${revision} is on its way${where}`;
}
