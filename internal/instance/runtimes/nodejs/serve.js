// The built-in Node.js runtime: takes the function from Tenon, and then serves it.
"use strict";

const http = require("node:http");
const net = require("node:net");
const { Background } = require("./background.js");
const { adapt } = require("./forms.js");
const { describe, load } = require("./loader.js");
const { prepareStreams } = require("./output.js");
const { Request } = require("./request.js");
const { Response } = require("./response.js");
const { logError } = require("./traces.js");

const LISTENER_FD = 3;
const CONTROL_FD = 4;
// With no function after this long, the instance is waiting in a pool and has time to spare. In a burst of starts
// the function comes sooner, even on a busy machine.
const POOLED_AFTER_MS = 100;
const BACKLOG = 4096;
const MAX_ERROR = 8000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
// Tenon kills the instance 5 s after SIGTERM. The end of that time is left for the listeners of "exit".
const SETTLE_MS = 4000;

// Tenon may close its end after the load, so a failed write is no error.
const control = new net.Socket({ fd: CONTROL_FD }).on("error", () => {});

/** @param {{error?: string, pending?: boolean}} message */
function reply(message) {
  control.write(JSON.stringify(message) + "\n");
}

/** @returns {Promise<{path: string, entrypoint: string, cache?: string, env: Record<string, string> | null}>} */
function readLoad() {
  return new Promise((resolve) => {
    let text = "";
    control.setEncoding("utf8").on("data", (chunk) => (text += chunk).endsWith("\n") && resolve(JSON.parse(text)));
  });
}

/** @returns {http.Server<typeof Request, typeof Response>} */
function createServer() {
  // Tenon enforces the timeouts, and counts on idle connections staying open.
  return http.createServer({
    IncomingMessage: Request,
    ServerResponse: Response,
    keepAliveTimeout: 0,
    requestTimeout: 0,
    headersTimeout: 0,
    connectionsCheckingInterval: LONGEST_TIMER_MS,
    maxHeaderSize: 1 << 20,
  });
}

/**
 * Node's listen() loads cluster, child_process and dgram, which cost 1 ms and 0.2 MiB, and then calls _listen2.
 * @param {ReturnType<typeof createServer> & {_listen2?: (...args: unknown[]) => void}} server
 */
function listen(server) {
  if (server._listen2?.length === 6) {
    server._listen2(null, null, null, BACKLOG, LISTENER_FD);
  } else {
    server.listen({ fd: LISTENER_FD, backlog: BACKLOG, exclusive: true });
  }
}

/** Warms up by serving one call of a dummy function, so that the real first call finds Node's code compiled. */
async function rehearse() {
  const socket = `${process.env.TMPDIR ?? "/tmp"}/.rehearsal-${process.pid}`;
  const server = createServer().on("request", adapt(await load(`${__dirname}/rehearsal.js`, ""), () => {}));
  server.on("error", () => {}).listen(socket, () => {
    const client = net.connect(socket).on("error", () => server.close());
    client.on("data", () => client.destroy() && server.close()).write("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
  });
}

/**
 * Lets the process end once the function's timers, requests and listeners of SIGTERM are done.
 * @param {ReturnType<typeof createServer>} server
 * @param {Background} background
 */
function shutDown(server, background) {
  server.close();
  server.closeIdleConnections?.();
  const deadline = setTimeout(() => process.exit(0), SETTLE_MS).unref();
  background.watch((pending) => (pending ? deadline.ref() : deadline.unref()));
}

async function main() {
  prepareStreams();
  const server = createServer();
  listen(server);
  reply({});
  const inPool = setTimeout(rehearse, POOLED_AFTER_MS);
  const request = await readLoad();
  clearTimeout(inPool);
  control.unref();

  const background = new Background();
  Object.assign(globalThis, { waitUntil: background.waitUntil });
  Object.assign(process.env, request.env);
  try {
    const handler = await load(request.path, request.entrypoint, request.cache);
    server.on("request", adapt(handler, background.waitUntil));
    server.on("upgrade", (...upgrade) => require("./websocket.js").accept(handler, ...upgrade));
  } catch (error) {
    const description = describe(error);
    // The location of a syntax error in an ES module is only ever printed, and only if it goes uncaught.
    if (error instanceof SyntaxError && !description.includes("\n")) {
      console.error("%s", description);
      throw Object.assign(error, { stack: description });
    }
    reply({ error: description.slice(0, MAX_ERROR) });
    process.exit(1);
  }
  // As in Fission, a stray exception is logged and other calls go on.
  process.on("uncaughtException", logError);
  process.on("SIGTERM", () => shutDown(server, background));
  reply({});
  background.watch((pending) => reply({ pending }));
}

void main();
