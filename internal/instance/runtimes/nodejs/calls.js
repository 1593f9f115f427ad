// Knows for which call the running code works. A call's promises, timers and I/O inherit it.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");

/**
 * @typedef {object} Call
 * @property {string} id
 * @property {Set<(id: string) => void>} [unfinished] ends the call's last line, for each stream where that may have no end
 */

/** @type {AsyncLocalStorage<Call | undefined>} */
const calls = new AsyncLocalStorage();

/** @type {(request: import("node:http").IncomingMessage) => Call | undefined} */
function callOf(request) {
  const id = request.headers["x-fission-request-id"];
  return typeof id === "string" ? { id } : undefined;
}

/**
 * Makes an emitter's listeners work for a call. By itself, an event belongs to the connection that it came from.
 * @param {import("node:events").EventEmitter} emitter
 * @param {Call | undefined} call
 */
function bindEvents(emitter, call) {
  const emit = emitter.emit;
  emitter.emit = (...event) => calls.run(call, Reflect.apply, emit, emitter, event);
}

/** @param {Call | undefined} call */
function endLines(call) {
  call?.unfinished?.forEach((end) => end(call.id));
  call?.unfinished?.clear();
}

module.exports = { bindEvents, callOf, calls, endLines };
