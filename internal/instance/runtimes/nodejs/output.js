// Marks what a function prints with the id of its call. Tenon's package output describes the marks.
//
// Also makes printing wait for a full pipe. By itself, Node.js keeps the rest in memory without a limit, where it is
// lost if the process ends, and stays for as long as the instance is paused.
"use strict";

const { calls, endLater } = require("./calls.js");

// With its marks, this much text is within what a pipe takes in one piece, whoever else writes to it.
const PIECE = 3800;
const NO_CALL = "\x1etenon:\x1f";
const NEWLINE = 0x0a;

/** @typedef {NodeJS.WriteStream & {_handle?: {setBlocking?: (blocking: boolean) => void}}} Stream */

/** Node.js opens each stream at its first use, which costs 1 ms. A function that never prints is spared that. */
function prepareStreams() {
  for (const name of ["stdout", "stderr"]) {
    const open = /** @type {() => Stream} */ (Object.getOwnPropertyDescriptor(process, name)?.get);
    /** @type {Stream | undefined} */
    let stream;
    Object.defineProperty(process, name, { get: () => (stream ??= marking(blocking(open.call(process)))) });
  }
}

/**
 * @param {Stream} stream has no handle if it writes to a file, which it does synchronously anyway
 * @returns {Stream}
 */
function blocking(stream) {
  stream._handle?.setBlocking?.(true);
  return stream;
}

/**
 * Libraries such as pino notice that the stream has a write of its own, and then use it in place of the descriptor.
 * @param {Stream} stream
 * @returns {Stream}
 */
function marking(stream) {
  /** @type {(chunk: unknown, ...rest: unknown[]) => boolean} */
  const write = /** @type {any} */ (stream.write).bind(stream);
  const endLine = (/** @type {string} */ id) => void (stream.writable && write(`\x1etenon:${id}\x1d`));
  /** @type {(chunk: any, encoding?: any, done?: any) => boolean} */
  const writeMarked = (chunk, encoding, done) => {
    const call = calls.getStore();
    if (!call || !(typeof chunk === "string" || chunk instanceof Uint8Array) || chunk.length === 0) {
      return write(chunk, encoding, done);
    }
    const text = typeof chunk === "string" ? Buffer.from(chunk, Buffer.isEncoding(encoding) ? encoding : "utf8") : chunk;
    if (text.at(-1) !== NEWLINE) {
      endLater(call, endLine);
    }
    const marked = (/** @type {number} */ start) =>
      Buffer.concat([Buffer.from(`\x1etenon:${call.id}\x1f`), text.subarray(start, start + PIECE), Buffer.from(NO_CALL)]);
    let start = 0;
    for (; start + PIECE < text.length; start += PIECE) {
      write(marked(start));
    }
    return write(marked(start), typeof encoding === "function" ? encoding : done);
  };
  return Object.assign(stream, { write: writeMarked });
}

module.exports = { prepareStreams };
