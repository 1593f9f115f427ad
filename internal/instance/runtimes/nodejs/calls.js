// Knows for which call the running code works. A call's promises, timers and I/O inherit it.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");

/**
 * @typedef {object} Call
 * @property {string} id
 * @property {import("node:events").EventEmitter} answer emits "close" when the call has been answered
 * @property {Set<(id: string) => void>} [unfinished] ends the call's last line, for each stream where that may have no end
 */

/** @type {AsyncLocalStorage<Call | undefined>} */
const calls = new AsyncLocalStorage();

/** @type {(request: import("node:http").IncomingMessage, answer: Call["answer"]) => Call | undefined} */
function callOf(request, answer) {
  const id = request.headers["x-fission-request-id"];
  return typeof id === "string" ? { id, answer, unfinished: undefined } : undefined;
}

/**
 * Makes an emitter's listeners work for a call. By itself, an event belongs to the connection that it came from.
 * @param {import("node:events").EventEmitter} emitter
 * @param {Call | undefined} call
 */
function bindEvents(emitter, call) {
  const emit = emitter.emit;
  emitter.emit = (...event) =>
    emitter.listenerCount(event[0]) > 0 ? calls.run(call, Reflect.apply, emit, emitter, event) : emit.apply(emitter, event);
}

/**
 * Has a line ended when its call has been answered, or when work of waitUntil is done.
 * @param {Call} call
 * @param {(id: string) => void} end
 */
function endLater(call, end) {
  if (!call.unfinished) {
    call.unfinished = new Set();
    call.answer.once("close", () => endLines(call));
  }
  call.unfinished.add(end);
}

/** @param {Call | undefined} call */
function endLines(call) {
  call?.unfinished?.forEach((end) => end(call.id));
  call?.unfinished?.clear();
}

module.exports = { bindEvents, callOf, calls, endLater, endLines };
