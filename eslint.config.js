import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  { ignores: ["target/", "**/dist/"] },
  js.configs.recommended,
  ...typescript.configs.strict,
  { files: ["src/ui/**"], languageOptions: { globals: globals.browser } },
  { ignores: ["src/ui/**"], languageOptions: { globals: globals.node } },
];
