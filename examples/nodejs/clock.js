// Streams the time, once a second for five seconds, as server-sent events.
const { setTimeout } = require("node:timers/promises");

/** @returns {AsyncGenerator<string>} */
async function* ticks() {
  for (let i = 0; i < 5; i++) {
    yield `data: ${new Date().toISOString()}\n\n`;
    await setTimeout(1000);
  }
}

/** @returns {Promise<{status: number, headers: Record<string, string>, body: AsyncGenerator<string>}>} */
module.exports = async () => ({ status: 200, headers: { "Content-Type": "text/event-stream" }, body: ticks() });
