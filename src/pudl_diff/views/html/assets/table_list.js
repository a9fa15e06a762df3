// The list of tables, and its search box.

const tableRows = [...getElement("table-list").tBodies[0].rows];
const tableCountText = getElement("table-count").textContent;
const setTableTabStop = createLinkList(getElement("table-list").tBodies[0]);

function getRowTableName(row) {
  return new URLSearchParams(row.querySelector("a").hash.slice(1)).get("table");
}

function markCurrentTable(name) {
  const currentRow = tableRows.find((row) => getRowTableName(row) === name);
  for (const row of tableRows) row.ariaCurrent = row === currentRow ? "true" : null;
  if (currentRow && !currentRow.hidden) setTableTabStop(currentRow);
}

getElement("table-search").oninput = ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const row of tableRows) {
    row.hidden = !words.every((word) => row.textContent.toLowerCase().includes(word));
  }
  const matchingRows = tableRows.filter((row) => !row.hidden);
  setTableTabStop(matchingRows[0]);
  getElement("table-count").textContent = words.length
    ? `${matchingRows.length} of ${tableRows.length} match`
    : tableCountText;
};

