// Loads a package's CommonJS modules with what compile.js has made of them: V8's code cache, and where each require leads.
//
// That is one file: the modules' caches, an index of them, and a trailer that locates the index. A module that is not in
// it, or whose part is damaged or was made from another text, is loaded as usual.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");
const zlib = require("node:zlib");
/** @type {any} its loader's members have no declared types */
const Module = require("node:module");

const FILE_NAME = `node-${process.version}-${process.arch}.cache`;
const PARAMETERS = ["exports", "require", "module", "__filename", "__dirname"];
const TRAILER_SIZE = 12;

/** @typedef {[offset: number, length: number, checksum: number]} Part */

/**
 * @typedef {object} Index
 * @property {Record<string, {source: number, part: Part}>} modules by file, with the checksum of the source
 * @property {Record<string, string>} paths entries for Node's own cache of resolved paths
 */

/**
 * V8 checks neither a cache's bytes, nor more of the source than its length. zlib.crc32 came with Node.js 20.15.
 * @type {(data: string | Buffer) => number}
 */
const checksum = zlib.crc32 ?? ((data) => require("node:crypto").createHash("sha256").update(data).digest().readUInt32LE());

/**
 * Makes every later require look in the directory's cache first.
 * @param {string} directory
 */
function use(directory) {
  // Options may change how modules are found and compiled.
  if (process.env.NODE_OPTIONS || process.env.NODE_PRESERVE_SYMLINKS) {
    return;
  }
  const file = path.join(directory, FILE_NAME);
  const index = readIndex(file);
  if (!index) {
    return;
  }
  Object.assign(Module._pathCache, index.paths);
  const usual = Module.prototype._compile;
  /** @type {(this: NodeJS.Module, source: string, filename: string, format?: string) => unknown} */
  Module.prototype._compile = function (source, filename, format) {
    const known = (format ?? "commonjs") === "commonjs" && !process.sourceMapsEnabled && index.modules[filename];
    const cachedData = known && known.source === checksum(source) && read(file, known.part);
    if (!cachedData) {
      return usual.call(this, source, filename, format);
    }
    const body = vm.compileFunction(source, PARAMETERS, { filename, cachedData });
    return body.call(this.exports, this.exports, requireFor(this), this, filename, path.dirname(filename));
  };
}

/** @param {NodeJS.Module} parent */
function requireFor(parent) {
  /** @type {(request: string, options?: object) => string} */
  const resolve = (request, options) => Module._resolveFilename(request, parent, false, options);
  const paths = (/** @type {string} */ request) => Module._resolveLookupPaths(request, parent);
  return Object.assign((/** @type {string} */ request) => parent.require(request), {
    resolve: Object.assign(resolve, { paths }),
    main: process.mainModule,
    extensions: Module._extensions,
    cache: Module._cache,
  });
}

/** @type {(file: string) => Index | undefined} */
function readIndex(file) {
  try {
    const trailer = readAt(file, fs.statSync(file).size - TRAILER_SIZE, TRAILER_SIZE);
    const text = read(file, [trailer.readUInt32LE(0), trailer.readUInt32LE(4), trailer.readUInt32LE(8)]);
    return text && JSON.parse(text.toString());
  } catch {
    return undefined;
  }
}

/** @type {(file: string, part: Part) => Buffer | undefined} */
function read(file, [offset, length, expected]) {
  try {
    const data = readAt(file, offset, length);
    return checksum(data) === expected ? data : undefined;
  } catch {
    return undefined;
  }
}

/** @type {(file: string, offset: number, length: number) => Buffer} */
function readAt(file, offset, length) {
  const descriptor = fs.openSync(file, "r");
  try {
    const data = Buffer.allocUnsafeSlow(length);
    return data.subarray(0, fs.readSync(descriptor, data, 0, length, offset));
  } finally {
    fs.closeSync(descriptor);
  }
}

module.exports = { FILE_NAME, PARAMETERS, TRAILER_SIZE, checksum, use };
