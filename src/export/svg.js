// Zoom and search for the standalone flame graph.
"use strict";

const finder = /** @type {Element} */ (document.querySelector("#find"));

// They come in depth-first order, the root first and lowest.
const boxes = [...document.querySelectorAll("#boxes > svg")].map((shape) => ({
  shape,
  left: parseFloat(shape.getAttribute("x") ?? ""),
  width: parseFloat(shape.getAttribute("width") ?? ""),
  y: Number(shape.getAttribute("y")),
  name: shape.querySelector("title")?.textContent?.replace(/: [^:]*$/, "").toLowerCase() ?? "",
}));

/** @param {(typeof boxes)[number]} chosen */
function zoom(chosen) {
  const middle = (/** @type {typeof chosen} */ box) => box.left + box.width / 2;

  for (const box of boxes) {
    const below = box.y > chosen.y;
    const [outer, inner] = below ? [box, chosen] : [chosen, box];
    const related = Math.abs(middle(inner) - middle(outer)) < outer.width / 2;

    box.shape.setAttribute("display", related ? "inline" : "none");
    box.shape.setAttribute("x", `${below ? 0 : (100 * (box.left - chosen.left)) / chosen.width}%`);
    box.shape.setAttribute("width", `${below ? 100 : (100 * box.width) / chosen.width}%`);
  }
}

/** @param {string} text */
function search(text) {
  let share = 0;
  let counted = -Infinity; // the y of the match that the current box lies on, if any

  for (const { shape, name, width, y } of boxes) {
    const matches = name.includes(text.toLowerCase());
    shape.setAttribute("opacity", matches ? "1" : "0.3");
    if (y < counted) continue;
    counted = matches ? y : -Infinity;
    share += matches ? width : 0;
  }
  finder.textContent = text ? `${share.toFixed(1)}% matches ${text}` : "Search";
}

for (const box of boxes) box.shape.addEventListener("click", () => zoom(box));
finder.addEventListener("click", () => search(prompt("Find a function or library") ?? ""));
finder.textContent = "Search";
