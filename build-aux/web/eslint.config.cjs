const js = require("@eslint/js");

module.exports = [
  js.configs.recommended,
  {
    rules: {
      // tsc knows the browser's names.
      "no-undef": "off",
      eqeqeq: "error",
      "max-len": ["error", 100],
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      // The target's names must stay text.
      "no-restricted-properties": [
        "error",
        { property: "innerHTML" },
        { property: "outerHTML" },
        { property: "insertAdjacentHTML" },
      ],
    },
  },
];
