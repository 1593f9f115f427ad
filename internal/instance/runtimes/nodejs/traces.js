// Stack traces with only the function's own frames.
"use strict";

/**
 * Takes the frames of the runtime and of Node.js out of a text.
 * @param {string} text
 */
function withOwnFrames(text) {
  const foreign = (/** @type {string} */ frame) => frame.includes(`${__dirname}/`) || /[( ]node:/.test(frame);
  // Where an error has properties, their opening brace follows the last frame.
  return text.replace(/\n +at .*?(?=(?: \{|,)?$)/gm, (frame) => (foreign(frame) ? "" : frame));
}

/** @param {unknown} error */
function logError(error) {
  console.error("%s", withOwnFrames(require("node:util").format(error)));
}

module.exports = { logError, withOwnFrames };
