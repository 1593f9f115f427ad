// Turns a pnpm-lock.yaml into the package-lock.json with the same versions, so that a build needs only npm.
"use strict";

const GROUPS = ["dependencies", "optionalDependencies", "devDependencies"];
// Packages nest this deep only if they need other versions of each other, in a cycle.
const MAX_DEPTH = 40;

/** Says what a lock file has that npm cannot install. */
class Unsupported extends Error {}

/** @typedef {{name: string, version: string, id: string, optional: boolean, real: string}} Edge */

class Graph {
  /** @param {any} lock of version 6 or 9 */
  constructor(lock) {
    this.lock = lock;
    this.old = parseInt(lock.lockfileVersion) === 6;
  }

  /**
   * @param {string} name
   * @param {string} reference a version, or name@version for an alias; the versions of its peers may follow
   * @param {boolean} optional
   * @returns {Edge}
   */
  edge(name, reference, optional) {
    if (typeof reference !== "string") {
      throw new SyntaxError(`it has no version for ${name}`);
    }
    const id = /^\d[^@(]*(\(|$)/.test(reference) ? `${name}@${reference}` : reference.replace(/^\//, "");
    const [, real, version] = /^(@?[^@:]+)@(\d[^(]*)/.exec(id) ?? [];
    if (!version || !this.snapshot(id)) {
      throw new Unsupported(`takes ${name} from ${reference}, which is not in a registry`);
    }
    return { name, real, version, id, optional };
  }

  /** @param {string} id */
  snapshot(id) {
    return this.old ? this.lock.packages?.["/" + id] : this.lock.snapshots?.[id];
  }

  /** @param {Edge} edge */
  details({ id, real, version }) {
    return this.old ? this.snapshot(id) : this.lock.packages[`${real}@${version}`];
  }

  /**
   * @param {any} owner a project or a package
   * @param {string[]} groups
   * @returns {Edge[]}
   */
  edges(owner, groups) {
    return groups.flatMap((group) =>
      Object.entries(owner[group] ?? {}).map(([name, to]) => this.edge(name, to.version ?? to, group === "optionalDependencies")),
    );
  }

  /**
   * Returns the ids of the packages that these lead to.
   * @param {any} project
   * @param {string[]} groups
   */
  reachable(project, groups) {
    const ids = new Set(this.edges(project, groups).map(({ id }) => id));
    for (const id of ids) {
      this.edges(this.snapshot(id), groups).forEach((edge) => ids.add(edge.id));
    }
    return ids;
  }
}

/**
 * Puts each package as high in node_modules as its version allows, breadth first.
 * @param {Graph} graph
 * @param {any} project
 * @returns {Map<string, Edge>} by path, such as node_modules/a/node_modules/b
 */
function layOut(graph, project) {
  /** @type {(names: string[]) => string} */
  const pathOf = (names) => names.map((name) => `node_modules/${name}`).join("/");
  const placed = new Map();
  /** @type {{names: string[], owner: any}[]} */
  const queue = [{ names: [], owner: project }];
  for (const { names, owner } of queue) {
    for (const edge of graph.edges(owner, GROUPS)) {
      const searched = [...names.keys(), names.length].map((depth) => pathOf([...names.slice(0, depth), edge.name]));
      const found = searched.reverse().map((path) => placed.get(path)).find(Boolean);
      if (found?.id === edge.id) {
        continue;
      }
      const place = found ? [...names, edge.name] : [edge.name];
      if (place.length > MAX_DEPTH) {
        throw new Unsupported(`has versions of ${edge.name} that depend on each other in a circle`);
      }
      placed.set(pathOf(place), edge);
      queue.push({ names: place, owner: graph.snapshot(edge.id) });
    }
  }
  return placed;
}

/**
 * @param {any} lock
 * @param {any} project
 * @param {any} manifest
 */
function check(lock, project, manifest) {
  if (!lock.lockfileVersion) {
    throw new SyntaxError("it has no lockfileVersion");
  }
  if (![6, 9].includes(parseInt(lock.lockfileVersion))) {
    throw new Unsupported(`has the version ${lock.lockfileVersion}, and builds read 6 and 9`);
  }
  if (Object.keys(lock.importers ?? {}).some((name) => name !== ".")) {
    throw new Unsupported("is that of a workspace");
  }
  if (lock.patchedDependencies) {
    throw new Unsupported("has patchedDependencies");
  }
  const locked = Object.assign({}, ...GROUPS.map((group) => project[group]));
  const wanted = { ...manifest.devDependencies, ...manifest.dependencies, ...manifest.optionalDependencies };
  for (const [name, specifier] of Object.entries(wanted)) {
    if (!locked[name] || (locked[name].specifier !== specifier && !lock.overrides?.[name])) {
      throw new RangeError(`does not have ${name}@${specifier} of package.json; run \`pnpm install\`, and add it again`);
    }
  }
}

/**
 * @param {any} lock a parsed pnpm-lock.yaml
 * @param {any} manifest
 */
function toNpmLock(lock, manifest) {
  const project = lock.importers?.["."] ?? lock;
  check(lock, project, manifest);
  const graph = new Graph(lock);
  const production = graph.reachable(project, ["dependencies", "optionalDependencies"]);
  const required = graph.reachable(project, ["dependencies", "devDependencies"]);
  /** @type {(owner: any, group: string) => Record<string, string>} */
  const exact = (owner, group) =>
    Object.fromEntries(graph.edges(owner, [group]).map((e) => [e.name, e.real === e.name ? e.version : `npm:${e.real}@${e.version}`]));

  /** @type {Record<string, object>} */
  const packages = { "": Object.fromEntries([...GROUPS, "peerDependencies"].map((group) => [group, manifest[group]])) };
  for (const [path, edge] of layOut(graph, project)) {
    const { resolution, os, cpu, libc } = graph.details(edge);
    packages[path] = {
      name: edge.real,
      version: edge.version,
      resolved: resolution.tarball,
      integrity: resolution.integrity,
      dev: !production.has(edge.id),
      optional: !required.has(edge.id),
      os,
      cpu,
      libc,
      dependencies: exact(graph.snapshot(edge.id), "dependencies"),
      optionalDependencies: exact(graph.snapshot(edge.id), "optionalDependencies"),
    };
  }
  return { lockfileVersion: 3, requires: true, packages };
}

module.exports = { Unsupported, toNpmLock };
