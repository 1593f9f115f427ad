// The ways in which a function may be written, and what it may return.
"use strict";

const { BodyError, bodyLimit, parserFor, readBody } = require("./request.js");

/** @typedef {InstanceType<typeof import("./request.js").Request>} Request */
/** @typedef {InstanceType<typeof import("./response.js").Response<Request>>} Response */

/**
 * A handler of two parameters takes a callback; any other returns its answer.
 * @param {import("./loader.js").Handler} handler
 * @returns {(request: Request, response: Response) => Promise<void>}
 */
function adapt(handler) {
  const limit = bodyLimit();
  return async (request, response) => {
    try {
      const parse = parserFor(request);
      if (parse) {
        await readBody(request, parse, limit);
      }
      const context = { request, response };
      if (handler.length >= 2) {
        await handler(context, callbackFor(response));
      } else {
        finish(response, await handler(context));
      }
    } catch (error) {
      fail(response, error);
    }
  };
}

/**
 * @param {Response} response
 * @returns {(status?: number, body?: unknown, headers?: Record<string, string>) => void}
 */
function callbackFor(response) {
  return (status, body, headers) => {
    try {
      if (status) {
        finish(response, { status, body, headers });
      }
    } catch (error) {
      fail(response, error);
    }
  };
}

/**
 * An object with neither status nor body sends nothing: the handler answers through ctx.response.
 * @param {Response} response
 * @param {any} result
 */
function finish(response, result) {
  if (response.headersSent || response.sendsFile || result === response) {
    return;
  }
  if (result === undefined || result === null) {
    throw new TypeError("The function returned nothing; return { status, body, headers }.");
  }
  if (typeof result === "string") {
    response.send(result);
  } else if (result.status || result.body !== undefined) {
    response.status(result.status || 200).set(result.headers ?? {}).send(result.body);
  }
}

/**
 * @param {Response} response
 * @param {unknown} error
 */
function fail(response, error) {
  if (error instanceof BodyError) {
    response.status(error.status).type("text").send(error.message);
    return;
  }
  console.error(error);
  if (!response.headersSent) {
    response.getHeaderNames().forEach((name) => response.removeHeader(name));
    response.status(500).type("text").send("Internal server error");
  } else if (!response.writableEnded) {
    response.destroy();
  }
}

module.exports = { adapt };
