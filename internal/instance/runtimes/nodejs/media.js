// Media types, by the short names that Express takes for them.
"use strict";

const TYPES = new Map(
  Object.entries({
    css: "text/css",
    csv: "text/csv",
    gif: "image/gif",
    htm: "text/html",
    html: "text/html",
    ico: "image/vnd.microsoft.icon",
    jpeg: "image/jpeg",
    jpg: "image/jpeg",
    js: "text/javascript",
    json: "application/json",
    md: "text/markdown",
    mjs: "text/javascript",
    mp3: "audio/mpeg",
    mp4: "video/mp4",
    pdf: "application/pdf",
    png: "image/png",
    svg: "image/svg+xml",
    text: "text/plain",
    txt: "text/plain",
    wasm: "application/wasm",
    webp: "image/webp",
    woff: "font/woff",
    woff2: "font/woff2",
    xml: "application/xml",
    zip: "application/zip",
  }),
);

/** @param {string} name a media type, or a file extension */
function typeOf(name) {
  return name.includes("/") ? name : (TYPES.get(name.replace(/^\./, "").toLowerCase()) ?? "application/octet-stream");
}

/**
 * Returns the offer that an Accept header prefers, or false. With no offers, it returns all that the header names.
 * @param {string} header
 * @param {string[]} offers
 */
function preferred(header, offers) {
  const ranges = header.split(",").map((entry, place) => ({
    range: entry.split(";", 1)[0].trim().toLowerCase(),
    weight: Number(/;\s*q=([\d.]+)/.exec(entry)?.[1] ?? 1),
    place,
  }));
  if (offers.length === 0) {
    return ranges.filter(({ weight }) => weight > 0).sort((a, b) => b.weight - a.weight).map(({ range }) => range);
  }
  const judged = offers.flatMap((offer) => {
    const type = typeOf(offer);
    // The most specific range decides, even if its q is lower.
    const match = [type, type.replace(/\/.*/, "/*"), "*/*"]
      .flatMap((name, vagueness) => ranges.filter(({ range }) => range === name).map((found) => ({ ...found, vagueness, offer })))
      .at(0);
    return match && match.weight > 0 ? [match] : [];
  });
  return judged.sort((a, b) => b.weight - a.weight || a.vagueness - b.vagueness || a.place - b.place)[0]?.offer ?? false;
}

module.exports = { preferred, typeOf };
