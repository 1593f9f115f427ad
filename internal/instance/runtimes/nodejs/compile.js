// Compiles a package's CommonJS modules without running them. compiled.js reads the result.
//
// The arguments are the package's directory, and the most seconds of CPU and bytes to spend. The result goes to the working
// directory. It starts at the scripts outside node_modules, and follows the names that they require or import.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");
/** @type {any} its loader's members have no declared types */
const Module = require("node:module");
const { FILE_NAME, PARAMETERS, TRAILER_SIZE, checksum } = require("./compiled.js");

const SCRIPT = /\.[cm]?js$/;
// A match in a comment or a string only makes the cache a little larger.
const REQUEST = /\b(?:require\s*\(|import\s*\(|import|from)\s*["']([^"'\n]{1,256})["']/g;
// import() fails in code that comes from a cache, and in code that such code evaluates. So those modules are left out.
const MAY_IMPORT = /\bimport(?=\s*[(/])|\beval\b|\b(?:Async)?Function(?=\s*\()/g;
// Anywhere but in a comment, this text is a syntax error.
const ONLY_IN_COMMENTS = "@'\"`";
const MAX_SOURCE = 32 << 20;

/** @type {(directory: string) => string[]} */
function ownScripts(directory) {
  return fs.readdirSync(directory, { withFileTypes: true }).flatMap((entry) => {
    const file = path.join(directory, entry.name);
    if (entry.isDirectory()) {
      return entry.name === "node_modules" ? [] : ownScripts(file);
    }
    return entry.isFile() && SCRIPT.test(entry.name) ? [file] : [];
  });
}

/**
 * Records from now on what Node's loader finds within root, under the keys of the loader's own cache.
 * @type {(root: string, found: Record<string, string>) => void}
 */
function recordPaths(root, found) {
  const findPath = Module._findPath;
  /** @type {(request: string, paths: string[] | null, ...rest: unknown[]) => string | false} */
  Module._findPath = (request, paths, ...rest) => {
    const file = findPath(request, paths, ...rest);
    if (file && paths && file.startsWith(root + path.sep)) {
      found[[request, ...paths].join("\0")] = file;
    }
    return file;
  };
}

/** @type {(file: string, source: string) => string[]} */
function dependencies(file, source) {
  const { resolve } = Module.createRequire(file);
  return [...source.matchAll(REQUEST)].flatMap(([, request]) => {
    try {
      return [resolve(request)];
    } catch {
      return [];
    }
  });
}

/** @type {(filename: string, source: string) => Buffer | undefined} */
function compile(filename, source) {
  try {
    if (source.search(MAY_IMPORT) >= 0) {
      vm.compileFunction(source.replace(MAY_IMPORT, ONLY_IN_COMMENTS), PARAMETERS);
    }
    return vm.compileFunction(source, PARAMETERS, { filename, produceCachedData: true }).cachedData;
  } catch {
    return undefined; // It may import, is an ES module, or has an error that its load reports.
  }
}

/** @type {(root: string, seconds: number, size: number) => void} */
function main(root, seconds, size) {
  const out = fs.openSync(FILE_NAME, "w");
  let written = 0;
  /** @type {(data: Buffer) => import("./compiled.js").Part} */
  const append = (data) => {
    fs.writeFileSync(out, data);
    written += data.length;
    return [written - data.length, data.length, checksum(data)];
  };

  /** @type {import("./compiled.js").Index} */
  const index = { modules: {}, paths: {} };
  recordPaths(root, index.paths);
  const files = new Set(ownScripts(root));
  for (const file of files) {
    if (process.cpuUsage().user > seconds * 1e6 || written > size) {
      break;
    }
    if (!file.startsWith(root + path.sep) || !SCRIPT.test(file) || fs.statSync(file).size > MAX_SOURCE) {
      continue;
    }
    const source = fs.readFileSync(file, "utf8");
    const cache = compile(file, source);
    if (cache) {
      index.modules[file] = { source: checksum(source), part: append(cache) };
    }
    dependencies(file, source).forEach((dependency) => files.add(dependency));
  }

  const trailer = Buffer.alloc(TRAILER_SIZE);
  append(Buffer.from(JSON.stringify(index))).forEach((value, i) => trailer.writeUInt32LE(value, 4 * i));
  append(trailer);
}

const [root, seconds, size] = process.argv.slice(2);
main(fs.realpathSync(root), Number(seconds), Number(size));
