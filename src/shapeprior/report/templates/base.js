const byText = new Intl.Collator("en", { numeric: true }).compare;

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    const value = cell.dataset.value ?? cell.textContent.replaceAll("\u202f", "").replace("∞", "Infinity");
    return { row, text: cell.textContent, number: parseFloat(value) };
  });
  // Cells without a number go last in either direction.
  const byNumber = (a, b) => isNaN(a.number) - isNaN(b.number) || sign * (a.number - b.number) || 0;
  keyed.sort(heading.classList.contains("number") ? byNumber : (a, b) => sign * byText(a.text, b.text));
  body.replaceChildren(...keyed.map(({ row }) => row));
}

for (const heading of document.querySelectorAll("table.sortable thead th")) {
  heading.tabIndex = 0;
  heading.onclick = () => sortBy(heading);
  heading.onkeydown = (event) => event.key === "Enter" && sortBy(heading);
}

for (const box of document.querySelectorAll("input[data-filters]")) {
  box.oninput = () => {
    for (const row of document.getElementById(box.dataset.filters).tBodies[0].rows) {
      row.hidden = !row.textContent.toLowerCase().includes(box.value.toLowerCase());
    }
  };
}
