// Marks each table that is wider than its place, so that on a phone report.css can show its rows as cards.
addEventListener("DOMContentLoaded", () => {
  const label = table => {
    const headings = [...table.tHead.rows].map(row => [...row.cells].flatMap(cell => Array(cell.colSpan).fill(cell)));
    for (const row of table.querySelectorAll(":scope > tbody > tr")) {
      // Counted from the right, since a DataFrame's index may span rows on the left.
      [...row.cells].slice(1).forEach((cell, i, cells) => {
        cell.classList.toggle("blank", !cell.textContent.trim() && !cell.querySelector("img, svg"));
        const name = Object.assign(document.createElement("span"), {className: "column-name"});
        name.innerHTML = headings.map(line => line.at(i - cells.length)?.innerHTML ?? "").join(" ");
        cell.prepend(name);
      });
    }
  };
  const fit = table => {
    table.classList.remove("too-wide");
    const place = table.parentElement;
    table.classList.toggle("too-wide", Math.max(table.scrollWidth, table.offsetWidth) > place.clientWidth + 1);
  };
  for (const table of document.querySelectorAll("table:not(.sources):has(> thead)")) {
    label(table);
    // Its place changes size when the phone turns, a fold opens or maths is typeset.
    new ResizeObserver(() => requestAnimationFrame(() => fit(table))).observe(table.parentElement);
  }
});
