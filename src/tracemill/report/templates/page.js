"use strict";
const naturally = new Intl.Collator(undefined, { numeric: true }).compare;

// Cells with no value stay at the bottom in either direction.
function compareCells(a, b, direction) {
  if (a.dataset.value === undefined) return direction * naturally(a.textContent, b.textContent);
  const [x, y] = [Number(a.dataset.value), Number(b.dataset.value)];
  return Number.isNaN(x) - Number.isNaN(y) || direction * (x - y) || 0;
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  const column = heading.cellIndex;
  const rows = [...body.rows];
  body.append(...rows.sort((a, b) => compareCells(a.cells[column], b.cells[column], direction)));
}

function filterBy(input) {
  const listing = input.closest(".listing");
  const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
  const rows = [...listing.querySelector("tbody").rows];
  for (const row of rows) {
    const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  listing.querySelector("output").value = words.length ? `${shown} of ${rows.length}` : "";
}

function markCurrentSection() {
  const sections = [...document.querySelectorAll("main > section")];
  const current = sections.findLast((section) => section.getBoundingClientRect().top < 120);
  for (const link of document.querySelectorAll("nav a")) {
    if (current && link.hash === `#${current.id}`) link.setAttribute("aria-current", "true");
    else link.removeAttribute("aria-current");
  }
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => sortBy(heading));
}
for (const input of document.querySelectorAll(".filter input")) {
  input.addEventListener("input", () => filterBy(input));
}
addEventListener("scroll", markCurrentSection, { passive: true });
markCurrentSection();
