// Navigation. The URL fragment holds the view: `#table=NAME&column=NAME&filter=TEXT`, and
// `&sort=NAME&order=desc&side=left`. entity_search.js shows a filter without a table.

const scriptPaths = new Map(pageData.scripts);
const tableNotices = new Map(pageData.tableNotices);
const FILTER_DELAY_MS = 120;

let selectedTable = null;
let selectedColumn = null;
let rowsLoad = null;
let rowsObserver = null;
let latestNavigationId = 0;
let filterTimer = null;
let isEditingFilter = false;
let lastFollowedLink = null;
let cachedScript = null;

function readView() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const [table, column, filter] = ["table", "column", "filter"].map((key) => parameters.get(key));
  const sort = parameters.has("sort")
    ? {
        name: parameters.get("sort"),
        isLeft: parameters.get("side") === "left",
        direction: parameters.get("order") === "desc" ? -1 : 1,
      }
    : null;
  return { table, column, filter: filter ?? "", sort, showsRows: parameters.has("rows") };
}

/** Apply `changes` to the view of the selected table, in a new history entry or the current one. */
function writeView(changes, method) {
  const { column, filter, sort } = { ...readView(), ...changes };
  const entries = Object.entries({
    table: selectedTable.name,
    column,
    filter: filter || null,
    sort: sort?.name ?? null,
    order: sort?.direction < 0 ? "desc" : null,
    side: sort?.isLeft ? "left" : null,
  });
  const parameters = new URLSearchParams(entries.filter(([, value]) => value !== null));
  history[method](null, "", `#${parameters}`);
}

function updateView(changes, method = "pushState") {
  writeView(changes, method);
  showSelection();
}

async function loadTable(name) {
  const src = scriptPaths.get(name);
  try {
    if (cachedScript?.src !== src) cachedScript = { src, tables: await loadScriptData(src) };
    return cachedScript.tables.find((table) => table.name === name);
  } catch (error) {
    return createPlaceholderTable(name, error.message);
  }
}

function createPlaceholderTable(name, notice) {
  return { name, notice, html: "", figures: [], columns: [] };
}

function setSectionVisible(id, isVisible) {
  getElement(id).hidden = document.querySelector(`[data-section=${id}]`).hidden = !isVisible;
}

function showNotice(id, text) {
  Object.assign(getElement(id), { textContent: text, hidden: !text });
}

function focusSection(id) {
  getElement(id).querySelector("h1, h2").focus({ preventScroll: true });
  getElement(id).scrollIntoView();
}

function showTable(table) {
  selectedTable = table;
  selectedColumn = undefined;
  markCurrentTable(table.name);
  setSectionVisible("table", true);
  setSectionVisible("column", table.columns.length);
  setSectionVisible("rows", table.rowsPath);
  getElement("table-heading").textContent = `Table ${table.name}`;
  getElement("table-summary").innerHTML = table.html; // escaped by Jinja
  getElement("table-unavailable").textContent = table.unavailableReason ?? "";
  const cards = showFigures(getElement("table-figures"), table.figures);
  cards.forEach((card, index) => table.figures[index].isColumnSelector && selectColumnOnClick(card));
  getElement("column-select").replaceChildren(
    ...table.columns.map(({ label, change }) => new Option(change ? `${label} (${change})` : label)),
  );
  rowsLoad = null;
  clearRows("Loading the rows…", true);
  rowsObserver?.disconnect();
  rowsObserver = whenNearViewport(getElement("rows"), showSelectedRows);
}

function selectColumnOnClick(card) {
  card.classList.add("column-selector");
  card.onclick = ({ target }) => {
    const column = selectedTable.columns.find(({ label }) => label === target.__data__?.datum?.label);
    if (!column) return;
    updateView({ column: column.name });
    focusSection("column");
  };
}

/** Return the selected table's column `name`. Earlier reports put the label in the URL. */
function findColumn(name) {
  const { columns } = selectedTable;
  return columns.find((c) => c.name === name) ?? columns.find((c) => c.label === name);
}

function showColumn(column) {
  if (column === selectedColumn) return;
  selectedColumn = column;
  getElement("column-select").selectedIndex = selectedTable.columns.indexOf(column);
  getElement("column-note").textContent = column?.note ?? "";
  const groupings = column?.groupings ?? [];
  const options = ["Not grouped", ...groupings.map(({ label }) => label)];
  getElement("column-grouping").replaceChildren(...options.map((label) => new Option(label)));
  getElement("column-grouping").hidden = !groupings.length;
  showFigures(getElement("column-figures"), column?.figures ?? []);
}

async function loadRows(table) {
  const isCurrent = () => table === selectedTable;
  try {
    await showRowData(table.name, await loadScriptData(table.rowsPath), isCurrent);
  } catch (error) {
    if (isCurrent()) clearRows(error.message, false);
  }
}

async function showSelectedRows() {
  const table = selectedTable;
  if (!table.rowsPath) return;
  await (rowsLoad ??= loadRows(table));
  if (table !== selectedTable || !gridViews.length) return;
  const { column, filter, sort } = readView();
  rowSort = sort;
  selectRows(filter, isKnownColumn(column) ? (findColumn(column)?.name ?? column) : null);
}

function isKnownColumn(name) {
  return Boolean(findColumn(name) || selectedTable.columnNames?.includes(name));
}

/** Show the column and the filter of the URL. The rows of a large default table load later. */
function showSelection() {
  const { table, column, filter } = readView();
  const columnNotice =
    column === null || selectedTable.notice
      ? ""
      : (new Map(selectedTable.columnNotices).get(column) ??
        (isKnownColumn(column) ? "" : `This report has nothing on a column named “${column}” in this table.`));
  showNotice("table-notice", selectedTable.notice ?? columnNotice);
  showColumn(findColumn(column) ?? selectedTable.columns[0] ?? null);
  if (getElement("row-filter").value !== filter && !filterTimer) getElement("row-filter").value = filter;
  if (table !== null || rowsLoad || !selectedTable.hasManyCells) showSelectedRows();
}

async function showLocation() {
  const navigationId = ++latestNavigationId;
  clearTimeout(filterTimer);
  [filterTimer, isEditingFilter] = [null, false];
  const view = readView();
  const name = view.table ?? (view.filter.trim() ? null : pageData.defaultTable);
  if (name === null) {
    selectedTable = null;
    rowsObserver?.disconnect();
    markCurrentTable(null);
    for (const id of ["table", "column", "rows"]) setSectionVisible(id, false);
    return;
  }
  if (name !== selectedTable?.name || selectedTable.notice) {
    const notice = tableNotices.get(name) ?? `This report has no table named “${name}”.`;
    const table = scriptPaths.has(name) ? await loadTable(name) : createPlaceholderTable(name, notice);
    // The History section reports a script that fails to load.
    const buildHistory = pageData.historyPath && (await loadHistory().catch(() => null));
    await Promise.all([anomaliesAreShown, groupsAreShown]); // they move the sections below them
    if (navigationId !== latestNavigationId) return;
    showTable(table);
    showTableHistory(buildHistory, name);
  }
  showSelection();
  if (view.table === null) lastFollowedLink?.focus();
  else if (!getElement("table-notice").hidden) focusSection("table");
  else if ((view.filter || view.showsRows) && selectedTable.rowsPath) focusSection("rows");
  else focusSection(findColumn(view.column) ? "column" : "table");
}

/** Show each anomaly beside its chart. */
async function showAnomalies() {
  const container = getElement("anomalies");
  try {
    for (const { html, figure } of await loadScriptData(pageData.anomaliesPath)) {
      const article = container.appendChild(createElement("article", { innerHTML: html })); // escaped by Jinja
      if (figure) showFigures(article.appendChild(createElement("div", { className: "figures" })), [figure]);
    }
  } catch (error) {
    container.append(createElement("p", { className: "callout" }, error.message));
  }
}

/** Show the grouped changes. */
async function showGroups() {
  const container = getElement("groups");
  try {
    container.innerHTML = await loadScriptData(pageData.groupsPath); // escaped by Jinja
  } catch (error) {
    container.append(createElement("p", { className: "callout" }, error.message));
  }
  container.hidden = false;
}

function selectColumn(column) {
  isEditingFilter = false;
  updateView({ column });
}

for (const button of document.querySelectorAll("[data-section]")) {
  button.onclick = () => focusSection(button.dataset.section);
}
document.onclick = (event) => {
  const link = event.target.closest("a[href^='#table=']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  lastFollowedLink = link;
  if (link.hash === location.hash) showLocation(); // there will be no hashchange event
};
getElement("column-select").onchange = ({ target }) =>
  selectColumn(selectedTable.columns[target.selectedIndex].name);
getElement("row-column").onchange = () => selectColumn(getRowColumnName());
getElement("column-grouping").onchange = ({ target }) => {
  const { figures } = selectedColumn.groupings[target.selectedIndex - 1] ?? selectedColumn;
  showFigures(getElement("column-figures"), figures);
};
// One history entry for each visit to the search box, and not for each keystroke.
getElement("row-filter").oninput = ({ target }) => {
  clearTimeout(filterTimer);
  filterTimer = setTimeout(() => {
    filterTimer = null;
    updateView({ filter: target.value }, isEditingFilter ? "replaceState" : "pushState");
    isEditingFilter = document.activeElement === target;
  }, FILTER_DELAY_MS);
};
getElement("row-filter").onchange = () => (isEditingFilter = false);
getElement("grids").addEventListener("sort", () => writeView({ sort: rowSort }, "replaceState"));
window.onhashchange = showLocation;

const anomaliesAreShown = pageData.anomaliesPath && showAnomalies();
const groupsAreShown = pageData.groupsPath && showGroups();
showFigures(getElement("overview-figures"), pageData.overview);
showLocation();
