const js = require("@eslint/js");

const readOnly = (names) => Object.fromEntries(names.split(" ").map((name) => [name, false]));

module.exports = [
  js.configs.recommended,
  {
    languageOptions: { sourceType: "commonjs", globals: readOnly("Buffer console process") },
    rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" },
  },
  {
    files: ["crates/console/assets/*.js"],
    languageOptions: {
      sourceType: "module",
      globals: readOnly(
        "AbortController AbortSignal DOMParser FormData HTMLFormElement Node URL URLSearchParams addEventListener " +
          "clearTimeout document fetch getSelection history location performance setTimeout",
      ),
    },
  },
];
