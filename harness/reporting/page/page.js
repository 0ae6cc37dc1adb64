"use strict";

// The clipboard API is missing on pages served over plain HTTP, and may be refused on others.
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    const area = Object.assign(document.createElement("textarea"), { value: text });
    area.style.cssText = "position: fixed; top: 0; opacity: 0";
    document.body.append(area);
    area.select();
    const copied = document.execCommand("copy");
    area.remove();
    return copied;
  }
}

for (const button of document.querySelectorAll(".copy")) {
  const label = button.textContent;
  button.addEventListener("click", async () => {
    button.textContent = (await copy(button.dataset.latex)) ? "Copied" : "Could not copy: see tables/";
    setTimeout(() => (button.textContent = label), 2000);
  });
}

const body = document.querySelector("#runs tbody");
const rows = [...body.rows];
const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent.toLowerCase()).join(" "));
const filter = document.querySelector("#filter");

function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/);
  rows.forEach((row, index) => (row.hidden = !words.every((word) => texts[index].includes(word))));
  document.querySelector("#shown").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
}
filter.addEventListener("input", applyFilter);
applyFilter();

const collator = new Intl.Collator("en", { numeric: true });

// Empty cells come last whichever way the column is sorted.
function compare(a, b, direction) {
  if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
  if (a.dataset.number && b.dataset.number) return direction * (a.dataset.number - b.dataset.number);
  return direction * collator.compare(a.textContent, b.textContent);
}

const headings = [...document.querySelectorAll("#runs th")];
headings.forEach((heading, column) => {
  heading.addEventListener("click", () => {
    const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    const sorted = [...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column], direction));
    body.replaceChildren();
    sorted.forEach((row) => body.append(row));
  });
});
