// Picks the lock file that applies in the working directory, prepares it for npm, and prints its name.
// If that lock file cannot be used, it fails and says why.
"use strict";

const fs = require("node:fs");
const { Unsupported, toNpmLock } = require("./pnpm.js");
const { parse } = require("./yaml.js");

/** @type {Record<string, string>} the tool that writes each lock file, in order of precedence */
const LOCKS = {
  "npm-shrinkwrap.json": "npm",
  "package-lock.json": "npm",
  "pnpm-lock.yaml": "pnpm",
  "yarn.lock": "yarn",
  "bun.lock": "bun",
  "bun.lockb": "bun",
};
const FIX = "add node_modules to the archive, or the package-lock.json that `npm install --package-lock-only` writes";

/** @param {string} name */
function read(name) {
  return fs.readFileSync(name, "utf8").replace(/^\uFEFF/, "");
}

/**
 * @param {string} message
 * @returns {never}
 */
function refuse(message) {
  console.error(message);
  process.exit(1);
}

/**
 * npm itself reads the yarn.lock of Yarn 1.
 * @param {string} name
 */
function isReadable(name) {
  return LOCKS[name] !== "bun" && (name !== "yarn.lock" || !/^"?__metadata"?:/m.test(read(name)));
}

/** @param {any} manifest */
function convertPnpm(manifest) {
  try {
    fs.writeFileSync("package-lock.json", JSON.stringify(toNpmLock(parse(read("pnpm-lock.yaml")), manifest)));
  } catch (error) {
    const { message } = /** @type {Error} */ (error);
    if (error instanceof Unsupported) {
      refuse(`pnpm-lock.yaml ${message}; in its place ${FIX}`);
    }
    refuse(`pnpm-lock.yaml ${error instanceof RangeError ? message : `cannot be read: ${message}; have pnpm write it again`}`);
  }
}

/**
 * npm would silently ignore a lock file that is damaged.
 * @param {string} name
 */
function checkNpmLock(name) {
  try {
    JSON.parse(read(name));
  } catch (error) {
    refuse(`${name} cannot be read: ${String(error)}; have npm write it again`);
  }
}

function main() {
  const manifest = JSON.parse(read("package.json").trim() || "{}");
  const present = Object.keys(LOCKS).filter((name) => fs.existsSync(name));
  const readable = present.filter(isReadable);
  const manager = String(manifest.packageManager).split("@")[0];
  const chosen = readable.find((name) => LOCKS[name] === manager) ?? readable[0] ?? "";
  if (!chosen && present[0] === "yarn.lock") {
    refuse(`yarn.lock is of Yarn 2 or later, and builds read only that of Yarn 1; ${FIX}`);
  } else if (!chosen && present.length > 0) {
    refuse(`builds do not read ${present[0]}; add the yarn.lock that \`bun install --yarn\` writes, or ${FIX}`);
  }
  const overridden = Object.keys({ ...manifest.resolutions, ...manifest.pnpm?.overrides }).length > 0;
  if (overridden && !manifest.overrides && (!chosen || chosen === "yarn.lock")) {
    refuse('npm does not read "resolutions" or "pnpm.overrides" in package.json; repeat them under "overrides"');
  }
  for (const name of present.filter((other) => other !== chosen)) {
    console.error(`${name} is not used, since ${chosen} comes first.`);
    fs.rmSync(name);
  }
  if (chosen === "pnpm-lock.yaml") {
    convertPnpm(manifest);
  } else if (LOCKS[chosen] === "npm") {
    checkNpmLock(chosen);
  }
  console.log(chosen);
}

main();
