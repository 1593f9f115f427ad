// Tells the observer of each run, and only then answers with its stamp.
const { randomUUID } = require("node:crypto");
const { once } = require("node:events");
const http = require("node:http");
const { setTimeout } = require("node:timers/promises");

/** @type {{ observer: string, stamp: object }} */
const { observer, stamp } = "SETTINGS";
const setting = Number(process.env.VERSION ?? 0);
const agent = new http.Agent({ keepAlive: true });

/**
 * @param {string} report
 * @returns {Promise<boolean>} whether the observer has it
 */
async function tell(report) {
  const request = http.request(observer, { method: "POST", agent, signal: AbortSignal.timeout(3000) });
  try {
    const [response] = await once(request.on("error", () => {}).end(report), "response");
    return response.resume().statusCode === 204;
  } catch {
    return false;
  }
}

/** @param {{ request: { query: Record<string, string> } }} context */
module.exports = async ({ request }) => {
  const report = JSON.stringify({ Run: randomUUID(), Call: request.query.call, Setting: setting, ...stamp });
  while (!(await tell(report))) {
    await setTimeout(50);
  }
  await setTimeout(Number(request.query.hold));
  return { status: 200, body: JSON.stringify(stamp) };
};
