// Finds the function that an entry point names.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { withOwnFrames } = require("./traces.js");

const EXTENSIONS = [".js", ".mjs", ".cjs"];
const MAX_LISTED = 30;
// The packages that Fission's image lets a single file require.
const PREINSTALLED = ["express", "minimist", "pino", "ws"];

/** @typedef {(...args: any[]) => any} Handler */

/** An error that is reported by its message alone, without a stack. */
class LoadError extends Error {}

/**
 * The entry point is `file.export`, `file`, `export` or empty. Code that is a single file matches any file name.
 * @param {string} code a file or a directory
 * @param {string} entrypoint
 * @param {string} [cache] a directory with the code's compiled form
 * @returns {Promise<Handler>}
 */
async function load(code, entrypoint, cache) {
  if (cache) {
    require("./compiled.js").use(cache);
  }
  const single = isFile(code);
  process.chdir(single ? path.dirname(code) : code);
  const { file, name, optional } = single ? inFile(code, entrypoint) : inDirectory(code, entrypoint);
  const module = await evaluate(file);
  const named = [module?.[name], module?.default?.[name]];
  const fallback = [module, module?.default, module?.default?.default];
  const handler = [...(name ? named : []), ...(optional ? fallback : [])].find((value) => typeof value === "function");
  if (!handler) {
    const wanted = name ? `no function "${name}"` : "no default function";
    const found = list(Object.keys(module ?? {}));
    throw new LoadError(`${path.basename(file)} exports ${wanted}; it exports: ${found}\n    at ${file}`);
  }
  return handler;
}

/**
 * @typedef {object} Target
 * @property {string} file
 * @property {string} name the export, or "" for the default one
 * @property {boolean} optional whether the default export will do
 */

/** @type {(file: string, entrypoint: string) => Target} */
function inFile(file, entrypoint) {
  const parts = EXTENSIONS.includes(path.extname(entrypoint)) ? [""] : entrypoint.split(".");
  return { file, name: parts[parts.length - 1], optional: parts.length === 1 };
}

/** @type {(root: string, entrypoint: string) => Target} */
function inDirectory(root, entrypoint) {
  const whole = entrypoint && script(root, entrypoint);
  if (whole) {
    return { file: whole, name: entrypoint === "main" ? "main" : "", optional: true };
  }
  const dot = entrypoint.lastIndexOf(".");
  const bare = entrypoint === "" || entrypoint === "main";
  const file = bare ? mainScript(root, entrypoint === "") : dot > 0 && script(root, entrypoint.slice(0, dot));
  if (!file) {
    const problem = bare ? "no main script was found" : `the entry point "${entrypoint}" names no script of the archive`;
    throw new LoadError(`${problem}; write the entry point as file or file.export. The files found are: ${list(files(root, ""))}`);
  }
  return { file, name: entrypoint.slice(dot + 1), optional: bare };
}

/** @type {(root: string, name: string) => string | undefined} */
function script(root, name) {
  const base = path.join(root, name);
  const exact = EXTENSIONS.includes(path.extname(name)) ? [base] : [];
  return [...exact, ...EXTENSIONS.map((e) => base + e), ...EXTENSIONS.map((e) => path.join(base, "index" + e))].find(isFile);
}

/**
 * @param {string} root
 * @param {boolean} orFirst whether the first script will do where none is the main one, as in Fission
 * @returns {string | undefined}
 */
function mainScript(root, orFirst) {
  const scripts = fs.readdirSync(root).filter((name) => EXTENSIONS.includes(path.extname(name))).sort();
  if (scripts.length === 1) {
    return path.join(root, scripts[0]);
  }
  const manifest = path.join(root, "package.json");
  const main = isFile(manifest) && require(manifest).main;
  const first = orFirst && scripts.length > 0 ? path.join(root, scripts[0]) : undefined;
  return (typeof main === "string" && script(root, main)) || script(root, "index") || script(root, "main") || first;
}

/**
 * Tries CommonJS first, which is the faster to load, and then ES modules.
 * @param {string} file
 * @returns {Promise<any>}
 */
async function evaluate(file) {
  try {
    return require(file);
  } catch (error) {
    const { code, message } = /** @type {NodeJS.ErrnoException} */ (error ?? {});
    if (code !== "ERR_REQUIRE_ESM" && code !== "ERR_REQUIRE_ASYNC_MODULE" && !/outside a module|token 'export'/.test(message)) {
      throw error;
    }
  }
  return import(pathToFileURL(file).href);
}

/** @param {string} file */
function isFile(file) {
  return fs.existsSync(file) && fs.statSync(file).isFile();
}

/** @type {(root: string, dir: string) => string[]} */
function files(root, dir) {
  return fs.readdirSync(path.join(root, dir), { withFileTypes: true }).flatMap((entry) => {
    const name = path.join(dir, entry.name);
    return entry.isDirectory() && entry.name !== "node_modules" ? files(root, name) : [name];
  });
}

/** @param {string[]} names */
function list(names) {
  const shown = names.sort((a, b) => a.split("/").length - b.split("/").length).slice(0, MAX_LISTED);
  const more = names.length > shown.length ? ` and ${names.length - shown.length} more` : "";
  return (shown.join(", ") || "nothing") + more;
}

/**
 * Returns an error's stack with only the function's own frames.
 * @param {unknown} error
 */
function describe(error) {
  if (error instanceof LoadError) {
    return error.message;
  }
  const text = error instanceof Error && error.stack ? error.stack : `the module threw: ${String(error)}`;
  // Node.js puts the source line of a syntax error before the message. Tenon shows the first line as the reason.
  const messageFirst = text.replace(/^((?:\/|file:).*:\d+\n[^]*?)\n+(\w*Error\b.*)/, "$2\n$1");
  const own = withOwnFrames(messageFirst).split("\n").filter((line) => !line.includes(__dirname));
  return [...own, ...whereImported(text), whyMissing(text)].join("\n").trim();
}

/**
 * Returns a frame for the import of a missing ES module, whose error names no line.
 * @param {string} error
 * @returns {string[]}
 */
function whereImported(error) {
  const [, missing, importer] = /'([^']+)'.* imported from (.+)/.exec(error) ?? [];
  if (!importer || !isFile(importer)) {
    return [];
  }
  const name = path.isAbsolute(missing) ? path.basename(missing) : missing;
  const specifiers = (/** @type {string} */ line) => [...line.matchAll(/(?:from|import)[\s(]*["']([^"']+)/g)];
  const imports = (/** @type {string} */ line) => specifiers(line).some((found) => `/${found[1]}/`.includes(`/${name}/`));
  const index = fs.readFileSync(importer, "utf8").split("\n").findIndex(imports);
  return index < 0 ? [] : [`    at ${importer}:${index + 1}`];
}

/**
 * Explains a missing package that the function would have had in Fission.
 * @param {string} error
 */
function whyMissing(error) {
  const name = /Cannot find (?:module|package) '((?:@[^/']+\/)?[^/']+)/.exec(error)?.[1] ?? "";
  if (Object.hasOwn(devDependencies(), name)) {
    return `Builds leave out devDependencies; move "${name}" to the dependencies of package.json.`;
  }
  if (PREINSTALLED.includes(name)) {
    return `Fission's image comes with "${name}", and this runtime does not. Name it in the package.json of a source archive.`;
  }
  return "";
}

/** @returns {object} the devDependencies in the working directory's package.json */
function devDependencies() {
  try {
    return require(path.resolve("package.json")).devDependencies ?? {};
  } catch {
    return {};
  }
}

module.exports = { describe, load };
