// The parts of Express's response that Fission's functions use.
"use strict";

const fs = require("node:fs");
const { STATUS_CODES, ServerResponse } = require("node:http");
const path = require("node:path");
const { Readable, pipeline } = require("node:stream");
const { typeOf } = require("./media.js");
const { logError } = require("./traces.js");

// From this length on, a text is sent faster as bytes.
const LONG_TEXT = 16 << 10;

/** @typedef {string | number | string[]} HeaderValue */
/** @typedef {Record<string, HeaderValue> | Iterable<[string, HeaderValue]> | string[]} HeaderSet */

/**
 * @typedef {object} CookieOptions
 * @property {number} [maxAge] in milliseconds
 * @property {Date} [expires]
 * @property {string} [domain]
 * @property {string} [path]
 * @property {boolean} [httpOnly]
 * @property {boolean} [secure]
 * @property {boolean} [partitioned]
 * @property {boolean} [signed]
 * @property {boolean | string} [sameSite]
 * @property {(value: string) => string} [encode]
 */

/**
 * @template {import("node:http").IncomingMessage} [R=import("node:http").IncomingMessage]
 * @extends {ServerResponse<R>}
 */
class Response extends ServerResponse {
  // The router adds a Date header, and the first use of Date costs some 10 ms.
  sendDate = false;
  /** @type {Record<string, unknown>} */
  locals = {};
  /** Whether sendFile has taken over the answer, though it may have sent nothing yet. */
  sendsFile = false;
  /** Whether the handler has given its answer as a value, and so is done with this object. */
  hasResult = false;

  /** @param {number} code */
  status(code) {
    this.statusCode = code;
    return this;
  }

  /**
   * @param {string | HeaderSet} name
   * @param {HeaderValue} [value]
   */
  set(name, value = "") {
    if (typeof name === "string") {
      return this.setHeader(name, value);
    }
    return this.#put(headerPairs(name), () => true);
  }

  /**
   * Like set, but cookies add to those that are there.
   * @param {HeaderSet} headers
   */
  merge(headers) {
    return this.#put(headerPairs(headers), (key) => key !== "set-cookie");
  }

  /**
   * @param {[string, HeaderValue][]} pairs a name may be there more than once
   * @param {(key: string) => boolean} replaces whether a name's earlier values are replaced
   */
  #put(pairs, replaces) {
    const seen = new Set();
    for (const [name, value] of pairs) {
      const key = name.toLowerCase();
      const before = seen.has(key) || !replaces(key) ? this.getHeader(key) : undefined;
      this.setHeader(name, before === undefined ? value : [before, value].flat().map(String));
      seen.add(key);
    }
    return this;
  }

  /**
   * Node's own writeHead would ignore a Headers or a Map, and of an array's repeated names keep only the last.
   * @param {number} status
   * @param {any[]} rest
   */
  writeHead(status, ...rest) {
    if (rest.at(-1)?.[Symbol.iterator] && typeof rest.at(-1) !== "string") {
      this.merge(rest.pop());
    }
    return super.writeHead(status, ...rest);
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
    return this.setHeader("Content-Type", typeOf(type));
  }

  /** @param {string} type */
  contentType(type) {
    return this.type(type);
  }

  /** @param {string} url */
  location(url) {
    return this.setHeader("Location", url.replace(/[^!-~]+/g, encodeURI));
  }

  /** @param {string} name */
  vary(name) {
    return this.appendHeader("Vary", name);
  }

  /**
   * @param {string} name
   * @param {unknown} value
   * @param {CookieOptions} [options]
   */
  cookie(name, value, options = {}) {
    const { maxAge, sameSite, encode = encodeURIComponent } = options;
    if (options.signed) {
      throw new TypeError("A signed cookie needs Express itself, and cookie-parser.");
    }
    const expires = maxAge === undefined ? options.expires : new Date(Date.now() + maxAge);
    const parts = [
      `${name}=${encode(typeof value === "object" ? "j:" + JSON.stringify(value) : String(value))}`,
      maxAge !== undefined && `Max-Age=${Math.floor(maxAge / 1000)}`,
      options.domain && `Domain=${options.domain}`,
      `Path=${options.path ?? "/"}`,
      expires && `Expires=${expires.toUTCString()}`,
      options.httpOnly && "HttpOnly",
      options.secure && "Secure",
      options.partitioned && "Partitioned",
      sameSite && `SameSite=${sameSite === true ? "Strict" : sameSite[0].toUpperCase() + sameSite.slice(1)}`,
    ].filter((part) => typeof part === "string" && part !== "");
    if (parts.some((part) => String(part).includes(";"))) {
      throw new TypeError("A cookie's name, value and options cannot hold a semicolon.");
    }
    return this.appendHeader("Set-Cookie", parts.join("; "));
  }

  /**
   * @param {string} name
   * @param {CookieOptions} [options]
   */
  clearCookie(name, options = {}) {
    return this.cookie(name, "", { ...options, maxAge: undefined, expires: new Date(0) });
  }

  /** @param {string} [file] */
  attachment(file) {
    if (!file) {
      return this.setHeader("Content-Disposition", "attachment");
    }
    const name = path.basename(file);
    const plain = name.replace(/[^ -~]|["\\]/g, "?");
    const escaped = encodeURIComponent(name).replace(/['()*]/g, (c) => "%" + c.charCodeAt(0).toString(16));
    const disposition = `attachment; filename="${plain}"` + (plain === name ? "" : `; filename*=UTF-8''${escaped}`);
    return this.type(path.extname(name)).setHeader("Content-Disposition", disposition);
  }

  /**
   * Sends a whole file. As in Express, a name with ".." is refused, and a hidden file is not found.
   * @param {string} file an absolute path, or one below options.root
   * @param {{root?: string, headers?: Record<string, string>} | ((error?: Error) => void)} [options]
   * @param {(error?: Error) => void} [done] if it is given, it must send the response for a file that cannot be sent
   */
  sendFile(file, options = {}, done) {
    const [{ root, headers }, callback] = typeof options === "function" ? [{ root: "", headers: {} }, options] : [options, done];
    if (!root && !path.isAbsolute(file)) {
      throw new TypeError("sendFile needs an absolute path, or the option root.");
    }
    this.sendsFile = true;
    /** @param {number} status */
    const refuse = (status) => (callback ? callback(Object.assign(new Error(STATUS_CODES[status]), { status })) : this.sendStatus(status));
    const segments = file.split("/");
    if (file.includes("\0") || segments.some((segment) => segment.startsWith(".") && segment !== ".")) {
      refuse(segments.includes("..") ? 403 : 404);
      return this;
    }
    const full = path.join(root ?? "", file);
    fs.stat(full, (error, info) => {
      if (error || !info.isFile()) {
        refuse(404);
        return;
      }
      this.set({ "Content-Type": this.getHeader("content-type") ?? typeOf(path.extname(full)), ...headers, "Content-Length": info.size });
      pipeline(fs.createReadStream(full), this, (failure) => callback?.(failure ?? undefined));
    });
    return this;
  }

  /**
   * @param {string} file
   * @param {string | ((error?: Error) => void)} [name]
   * @param {(error?: Error) => void} [done]
   */
  download(file, name = file, done) {
    const [shown, callback] = typeof name === "function" ? [file, name] : [name, done];
    return this.attachment(shown).sendFile(file, { root: path.isAbsolute(file) ? "" : process.cwd() }, callback);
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
      pipeline(stream, this, (error) => error && error.code !== "ERR_STREAM_PREMATURE_CLOSE" && logError(error));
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
    return this.status(code).location(url).end();
  }

  /**
   * @param {string} type
   * @param {string | Buffer} body
   */
  #finish(type, body) {
    const bytes = typeof body === "string" && body.length >= LONG_TEXT ? encode(body) : body;
    if (bytes !== undefined && this.#isPlain()) {
      return this.writeHead(200, { "Content-Type": type, "Content-Length": Buffer.byteLength(bytes) }).end(bytes);
    }
    const own = this.getHeader("content-type");
    if (own === undefined) {
      this.setHeader("Content-Type", type);
    } else if (typeof body === "string" && typeof own === "string" && !/charset=/i.test(own)) {
      this.setHeader("Content-Type", `${typeOf(own)}; charset=utf-8`); // A browser would guess it.
    }
    return this.end(bytes);
  }

  /**
   * Reports whether the head can be written in one step, which is faster than setHeader but hides the headers from
   * getHeader. So none may be set, and neither the handler nor a listener of its own may be left to ask for them.
   */
  #isPlain() {
    const unwatched = this.hasResult && this.listenerCount("finish") === 1 && this.listenerCount("close") === 0;
    return unwatched && this.statusCode === 200 && this.req.method !== "HEAD" && this.getHeaderNames().length === 0;
  }
}

/**
 * Returns a text in UTF-8. ASCII takes one pass, where Node would measure the text, join it to the head, and copy it.
 * @param {string} text
 */
function encode(text) {
  const bytes = Buffer.allocUnsafeSlow(text.length);
  const { read } = new TextEncoder().encodeInto(text, bytes);
  return read === text.length ? bytes : Buffer.from(text);
}

/**
 * Takes an object, a Headers, a Map, an array of pairs, or a flat array as rawHeaders is.
 * @param {any} headers
 * @returns {[string, HeaderValue][]}
 */
function headerPairs(headers) {
  if (!(Symbol.iterator in headers)) {
    return Object.entries(headers);
  }
  const items = [...headers];
  if (typeof items[0] !== "string") {
    return items;
  }
  return items.filter((_, i) => i % 2 === 0).map((name, i) => [name, items[2 * i + 1]]);
}

module.exports = { Response };
