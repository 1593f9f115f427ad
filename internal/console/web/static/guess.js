// Guessing a zip's language from the paths of its source files.

/** @type {Record<string, string>} */
const LANGUAGES = { py: "python", js: "nodejs", mjs: "nodejs", cjs: "nodejs", go: "go", php: "php", rb: "ruby" };

/** The names that a runtime looks for when it is given no entry point. */
const USUAL_NAME = /^(main|index|handler)\.\w+$/;

/**
 * Returns the language of the file that is most likely to hold the handler: one at the top, with a usual name. Scripts
 * beside another language's files are most often for browsers, so Node.js loses a tie unless it is selected.
 * @param {string[]} paths
 * @param {string} selected The language that the form has. It wins a tie, and stays if no file has a language.
 */
export function guessLanguage(paths, selected) {
  let best = { language: selected, rank: Infinity };
  for (const path of paths) {
    const language = LANGUAGES[path.split(".").pop() ?? ""];
    const tie = language === selected ? 0 : language === "nodejs" ? 2 : 1;
    const rank = 100 * path.split("/").length + (USUAL_NAME.test(path) ? 0 : 10) + tie;
    if (language && rank < best.rank) {
      best = { language, rank };
    }
  }
  return best.language;
}
