const js = require("@eslint/js");

module.exports = [
  js.configs.recommended,
  {
    languageOptions: { sourceType: "commonjs", globals: { console: false, process: false } },
    rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" },
  },
];
