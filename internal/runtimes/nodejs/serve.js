// The built-in Node.js runtime: takes the function from Tenon, and then serves it.
"use strict";

const fs = require("node:fs");
const http = require("node:http");
const { adapt } = require("./forms.js");
const { describe, load } = require("./loader.js");
const { Request } = require("./request.js");
const { Response } = require("./response.js");
const { acceptSockets } = require("./websocket.js");

const LISTENER_FD = 3;
const CONTROL_FD = 4;
const MAX_ERROR = 8000;

/** @param {{error?: string}} message */
function reply(message) {
  fs.writeSync(CONTROL_FD, JSON.stringify(message) + "\n");
}

/**
 * Blocks, since there is nothing else to do until the function arrives.
 * @returns {{path: string, entrypoint: string, env: Record<string, string> | null}}
 */
function readLoad() {
  const chunks = [];
  for (;;) {
    const chunk = Buffer.allocUnsafe(16384);
    const size = fs.readSync(CONTROL_FD, chunk);
    chunks.push(chunk.subarray(0, size));
    if (size === 0 || chunk[size - 1] === 0x0a) {
      return JSON.parse(Buffer.concat(chunks).toString());
    }
  }
}

async function main() {
  // Tenon enforces the timeouts, and counts on idle connections staying open.
  const server = http.createServer({
    IncomingMessage: Request,
    ServerResponse: Response,
    keepAliveTimeout: 0,
    requestTimeout: 0,
    headersTimeout: 0,
    maxHeaderSize: 1 << 20,
  });
  server.listen({ fd: LISTENER_FD, backlog: 4096 });
  reply({});

  const request = readLoad();
  Object.assign(process.env, request.env);
  try {
    const handler = await load(request.path, request.entrypoint);
    server.on("request", adapt(handler));
    server.on("upgrade", acceptSockets(handler));
  } catch (error) {
    const description = describe(error);
    // The place of a syntax error in an ES module is only ever printed, and only if it goes uncaught.
    if (error instanceof SyntaxError && !description.includes("\n")) {
      throw Object.assign(error, { stack: description });
    }
    reply({ error: description.slice(0, MAX_ERROR) });
    process.exit(1);
  }
  // As in Fission, a stray exception is logged and other calls go on.
  process.on("uncaughtException", (error) => console.error(error));
  reply({});
  fs.closeSync(CONTROL_FD);
}

void main();
