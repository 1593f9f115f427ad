// The work that a function has registered with waitUntil.
"use strict";

const { calls, endLines } = require("./calls.js");
const { logError } = require("./traces.js");

/** Counts that work. Tenon does not pause an instance while any is pending. */
class Background {
  #pending = 0;
  /** @type {((pending: boolean) => void)[]} */
  #watchers = [];

  /** @param {unknown} work a promise, or a function that returns one */
  waitUntil = (work) => {
    if (++this.#pending === 1) {
      this.#watchers.forEach((watcher) => watcher(true));
    }
    void this.#finish(work);
  };

  /** @param {(pending: boolean) => void} watcher is told of each change, and at once if work is pending */
  watch(watcher) {
    this.#watchers.push(watcher);
    if (this.#pending > 0) {
      watcher(true);
    }
  }

  /** @param {unknown} work */
  async #finish(work) {
    try {
      await (typeof work === "function" ? work() : work);
    } catch (error) {
      logError(error);
    }
    endLines(calls.getStore());
    if (--this.#pending === 0) {
      this.#watchers.forEach((watcher) => watcher(false));
    }
  }
}

module.exports = { Background };
