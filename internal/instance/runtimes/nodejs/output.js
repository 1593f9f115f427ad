// Makes printing wait for a full pipe. By itself, Node.js keeps the rest in memory without a limit, where it is lost if
// the process ends, and stays for as long as the instance is paused.
"use strict";

/** @typedef {NodeJS.WriteStream & {_handle?: {setBlocking?: (blocking: boolean) => void}}} Stream */

/** Node.js opens each stream at its first use, which costs 1 ms. A function that never prints is spared that. */
function printSynchronously() {
  for (const name of ["stdout", "stderr"]) {
    const open = /** @type {() => Stream} */ (Object.getOwnPropertyDescriptor(process, name)?.get);
    /** @type {Stream | undefined} */
    let stream;
    Object.defineProperty(process, name, { get: () => (stream ??= blocking(open.call(process))) });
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

module.exports = { printSynchronously };
