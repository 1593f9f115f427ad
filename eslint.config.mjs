import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: [".tools/", ".tenon/", "**/*.bundle.js"] },
  js.configs.recommended,
  { files: ["**/*.js"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
  { files: ["internal/console/web/**/*.js"], languageOptions: { sourceType: "module", globals: globals.browser } },
];
