// The parts of Express's response that Fission's functions use.
"use strict";

const { STATUS_CODES, ServerResponse } = require("node:http");
const { Readable, pipeline } = require("node:stream");

/** @type {Record<string, string>} */
const TYPES = {
  css: "text/css",
  csv: "text/csv",
  html: "text/html",
  jpeg: "image/jpeg",
  jpg: "image/jpeg",
  js: "text/javascript",
  json: "application/json",
  pdf: "application/pdf",
  png: "image/png",
  svg: "image/svg+xml",
  text: "text/plain",
  txt: "text/plain",
  xml: "application/xml",
};

/** @typedef {string | number | string[]} HeaderValue */

/**
 * @template {import("node:http").IncomingMessage} [R=import("node:http").IncomingMessage]
 * @extends {ServerResponse<R>}
 */
class Response extends ServerResponse {
  // The router adds one, and the first use of Date costs some 10 ms.
  sendDate = false;

  /** @param {number} code */
  status(code) {
    this.statusCode = code;
    return this;
  }

  /**
   * @param {string | Record<string, HeaderValue>} name
   * @param {HeaderValue} [value]
   */
  set(name, value = "") {
    if (typeof name === "string") {
      return this.setHeader(name, value);
    }
    for (const key of Object.keys(name)) {
      this.setHeader(key, name[key]);
    }
    return this;
  }

  /** @param {Parameters<Response["set"]>} args */
  header(...args) {
    return this.set(...args);
  }

  /**
   * @param {string} name
   * @param {string | string[]} value
   */
  append(name, value) {
    return this.appendHeader(name, value);
  }

  /** @param {string} name */
  get(name) {
    return this.getHeader(name);
  }

  /** @param {string} type a media type, or a file extension */
  type(type) {
    const full = type.includes("/") ? type : TYPES[type.replace(/^\./, "")];
    return this.setHeader("Content-Type", full ?? "application/octet-stream");
  }

  /** @param {unknown} value */
  json(value) {
    return this.#finish("application/json; charset=utf-8", JSON.stringify(value));
  }

  /** @param {unknown} [body] */
  send(body) {
    if (typeof body === "string") {
      return this.#finish("text/html; charset=utf-8", body);
    }
    if (body === undefined || body === null) {
      return this.end();
    }
    if (ArrayBuffer.isView(body)) {
      return this.#finish("application/octet-stream", Buffer.from(body.buffer, body.byteOffset, body.byteLength));
    }
    if (typeof body === "object" && Symbol.asyncIterator in body) {
      this.flushHeaders();
      const stream = body instanceof Readable ? body : Readable.from(/** @type {AsyncIterable<unknown>} */ (body));
      pipeline(stream, this, (error) => error && error.code !== "ERR_STREAM_PREMATURE_CLOSE" && console.error(error));
      return this;
    }
    return this.json(body);
  }

  /** @param {number} code */
  sendStatus(code) {
    return this.status(code).type("text").send(STATUS_CODES[code]);
  }

  /** @param {[string] | [number, string]} args */
  redirect(...args) {
    const [code, url] = args.length === 1 ? [302, args[0]] : args;
    return this.status(code).setHeader("Location", url.replace(/[^!-~]+/g, encodeURI)).end();
  }

  /**
   * @param {string} type
   * @param {string | Buffer} body
   */
  #finish(type, body) {
    if (!this.hasHeader("content-type")) {
      this.setHeader("Content-Type", type);
    }
    return this.end(body);
  }
}

module.exports = { Response };
