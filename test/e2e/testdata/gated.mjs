// Asks gate.js of its own tenant what it is while it loads, and answers with that and the id of its instance.
import { randomUUID } from "node:crypto";
import { connect } from "node:net";

const { console, fetch, performance, process, setTimeout } = globalThis;
const gate = await fetch(`http://router.fission/gate?born=${performance.timeOrigin}`);
if (!gate.ok) {
  throw new Error(`the gate answered ${gate.status}`);
}
const self = `${await gate.text()} ${randomUUID()}`;

/** @type {(address: string) => Promise<string>} */
const reach = (address) =>
  new Promise((resolve) => {
    const [host, port] = address.split(":");
    const socket = connect({ host, port, timeout: 2000 });
    socket.on("connect", () => resolve("open")).on("timeout", () => resolve("blocked")).on("error", (error) => resolve(error.code));
    socket.unref();
  });

export default async ({ request }) => {
  const { say, get, to, exit } = request.query;
  if (say) {
    console.log(say);
  }
  if (exit) {
    process.exit(Number(exit));
  }
  if (request.path.endsWith("/hold")) {
    await request.toArray();
    setTimeout(() => console.log("half a second after the answer"), 500);
  }
  if (get) {
    return { status: 200, body: `${(await fetch(get)).status} for ${self}` };
  }
  return { status: 200, body: to ? await reach(to) : self };
};
