import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: [".tools/", ".tenon/"] },
  js.configs.recommended,
  { files: ["**/*.js"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
];
