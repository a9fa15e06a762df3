// The Rows section: a table's grids, the controls that select rows, and the coverage statement.

let gridViews = [];
let changedColumnNames = [];
let rowTableName = "";
let rowSort = null;

function sortGrids(sort) {
  rowSort = sort;
  for (const view of gridViews) view.setSort(sort);
  getElement("grids").dispatchEvent(new Event("sort"));
}

/** Decode and show the `data` of table `name`, unless `isCurrent` has become false meanwhile. */
async function showRowData(name, data, isCurrent = () => true) {
  const grids = await Promise.all(data.grids.map(decodeGrid));
  if (!isCurrent()) return;
  rowTableName = name;
  gridViews = grids.map((grid) => new GridView(grid, sortGrids));
  getElement("grids").replaceChildren(...gridViews.map((view) => view.element));

  const changedColumns = grids.flatMap((grid) => grid.columns.filter((c) => c.role === "right"));
  const labels = new Map(changedColumns.map((column) => [column.name, column.label]));
  changedColumnNames = [null, ...labels.keys()];
  getElement("row-column").replaceChildren(
    new Option("All rows"),
    ...[...labels.values()].map((label) => new Option(`${label} changed`)),
  );
  getElement("row-column").hidden = !labels.size;

  const coverage = getElement("row-coverage");
  coverage.className = data.isComplete ? "" : "callout";
  coverage.replaceChildren(createElement("p", { className: data.isComplete ? "muted" : "" }, data.coverage));
  if (data.commands.length) {
    const hint = `To print fewer, replace TRUE with an SQL condition${buildExampleCondition(grids[0])}.`;
    coverage.append(
      ...data.commands.map((command) => createElement("pre", {}, formatCommand(command))),
      createElement("p", { className: "muted" }, hint),
    );
  }
  getElement("grids").ariaBusy = "false";
}

/** Build an example from an integer column. The displayed text of other types may not be valid SQL. */
function buildExampleCondition(grid) {
  const column = grid?.columns.find(
    (c) => c.isNumber && !c.differs && /^\w+$/.test(c.name) && /^-?\d{1,18}$/.test(getCell(c, 0)),
  );
  return column ? `, such as ${quoteShellWord(`"${column.name}" = ${getCell(column, 0)}`)}` : "";
}

/** Remove the grids, and show `message` in their place. */
function clearRows(message, isLoading) {
  gridViews = [];
  getElement("grids").replaceChildren();
  getElement("grids").ariaBusy = isLoading;
  getElement("row-coverage").replaceChildren();
  getElement("row-coverage").className = "";
  getElement("row-column").hidden = getElement("row-download").disabled = true;
  getElement("row-status").textContent = message;
}

/** Return the matching rows of each of `grids`. Throws if `query` is invalid for them. */
function searchGrids(grids, query) {
  const [name] = findUnknownColumns(grids, query.conditions);
  if (name === undefined) return grids.map((grid) => searchRows(grid, query));
  const labels = new Set(grids.flatMap((grid) => grid.columns.map((column) => column.label)));
  const similarLabels = [...labels].filter((label) => buildWordPattern(name).test(label)).slice(0, 5);
  const hint = similarLabels.length ? `Similar names: ${similarLabels.join(", ")}.` : "Quote a term to search for it as text.";
  throw new Error(`These rows have no column named “${name}”. ${hint}`);
}

/** Show the rows that match `queryText`, and in which `columnName`, if any, changed. */
function selectRows(queryText, columnName) {
  const query = parseQuery(queryText);
  let [matches, queryError] = [[], null];
  try {
    matches = searchGrids(gridViews.map((view) => view.grid), query);
  } catch (error) {
    queryError = error;
  }
  const columnIndex = changedColumnNames.indexOf(columnName);
  getElement("row-column").selectedIndex = Math.max(columnIndex, 0);
  let [matchCount, selectedCount] = [0, 0];
  for (const [index, view] of gridViews.entries()) {
    let rows = matches[index] ?? [];
    matchCount += rows.length;
    if (columnIndex > 0) {
      const differs = view.grid.columns.find((column) => column.name === columnName)?.differs;
      rows = differs ? rows.filter((row) => differs[row]) : [];
    }
    selectedCount += rows.length;
    view.selectRows(rows, query, columnName, rowSort);
  }
  const status = [];
  if (columnIndex < 0) status.push("The chosen column changed in none of these rows, so it doesn't narrow them. ");
  if (queryError) status.push(queryError.message);
  else if (queryText.trim() || columnIndex > 0) {
    const verb = selectedCount === 1 ? "matches" : "match";
    status.push(selectedCount ? `${formatCount(selectedCount, "row")} ${verb}. ` : "No row matches. ");
  }
  if (matchCount > selectedCount) {
    const text = `Show ${formatInteger(matchCount - selectedCount)} more, in which this column didn't change`;
    const showAll = () => {
      Object.assign(getElement("row-column"), { selectedIndex: 0 }).focus();
      getElement("row-column").onchange();
    };
    status.push(createButton(text, showAll, { className: "link" }));
  }
  getElement("row-status").replaceChildren(...status);
  getElement("row-download").disabled = !selectedCount;
}

/** Return the name in the section's column dropdown, or null for all rows. */
const getRowColumnName = () => changedColumnNames[getElement("row-column").selectedIndex];

getElement("row-download").onclick = () => downloadFile(`${rowTableName}.csv`, buildCsv(gridViews));
cardLayoutQuery.onchange = () => gridViews.forEach((view) => view.showPage(0));

