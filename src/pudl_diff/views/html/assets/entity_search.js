// Searching the differing rows of all tables, for `#filter=TEXT` without a table.

const entityInput = createElement("input", {
  type: "search",
  placeholder: "plant_id_eia=470, or a name",
  ariaLabel: "Search all tables",
});
const entityResults = createElement("div", { id: "entity-results" });
const entityForm = createElement("form", { className: "controls" }, entityInput);
const entitySection = createElement(
  "section",
  { id: "entity-search", hidden: pageData.defaultTable === null },
  createElement("header", {}, createElement("h2", { tabIndex: -1 }, "Search all tables")),
  entityForm,
  entityResults,
);
let latestSearchId = 0;

function createTableLink(table, filter) {
  const href = `#${new URLSearchParams(filter ? { table, filter } : { table })}`;
  return createElement("a", { href }, escapeControlCharacters(table));
}

/** Return the filter `COLUMN=ID` of each of `entities` that `text` is the full name of. */
function findEntityFilters(entities, text) {
  const name = text.replace(/^"(.*)"$/, "$1").toLowerCase();
  const quote = (word, pattern) => (pattern.test(word) ? word : `"${word}"`);
  return entities
    .filter((entity) => entity[2].toLowerCase() === name)
    .map(([column, id]) => `${quote(column, /^[a-z_]\w*$/i)}=${quote(id, /^(?!null$)[\w-]+$/)}`);
}

/** Count the rows of `data` that match `filter`, decoding only the columns that it needs. */
async function countMatchingRows(data, filter) {
  const query = parseQuery(filter);
  const isNeeded = ({ name }) =>
    query.words.length || query.key.length || query.conditions.some((c) => c.name === name);
  const grids = await Promise.all(
    data.grids.map((grid) => decodeGrid({ ...grid, columns: grid.columns.filter(isNeeded) })),
  );
  return grids.reduce((count, grid) => count + searchRows(grid, query).length, 0);
}

/** Search one table for each of `entityFilters`, and for `text` if none of them matches. */
async function searchTable([name, path], text, entityFilters) {
  const result = { name, path, matches: [], isSearched: false };
  try {
    const data = await loadScriptData(path);
    for (const filter of [...entityFilters, text]) {
      if (filter === text && result.matches.length) break;
      if (data.grids.length && findUnknownColumns(data.grids, parseQuery(filter).conditions).length) continue;
      result.isSearched = true;
      const count = await countMatchingRows(data, filter);
      if (count) result.matches.push({ filter, count });
    }
    return { ...result, partialCoverage: data.isComplete ? null : data.coverage };
  } catch (error) {
    return { ...result, error: error.message };
  }
}

/** Create the element for one table's matches. Its rows are decoded once it nears the viewport. */
function createTableMatches({ name, path, partialCoverage }, { filter, count }) {
  const grids = createElement("div", { style: "min-height: 8rem" });
  whenNearViewport(grids, async () => {
    try {
      const query = parseQuery(filter);
      for (const grid of (await loadScriptData(path)).grids) {
        const view = new GridView(await decodeGrid(grid));
        grids.append(view.element);
        view.selectRows(searchRows(view.grid, query), query, null);
      }
    } catch (error) {
      grids.append(createElement("p", { className: "callout" }, error.message));
    }
  });
  const extent = `: ${partialCoverage ? "at least " : ""}${formatCount(count, "row")} with ${filter}`;
  const heading = createElement("h3", { style: "margin-top: 1.5rem" }, createTableLink(name, filter), extent);
  return createElement("div", { className: "table-matches" }, heading, grids);
}

/** Create a notice that starts with `text` and links to the tables `names`, if there are any. */
function createTableNotices(text, names, filter, className = "callout") {
  if (!names.length) return [];
  const links = names.flatMap((name) => [", ", createTableLink(name, filter)]).slice(1);
  return [createElement("p", { className }, `${text} `, ...links)];
}

function createSearchResults(results, uncomparedTables, text) {
  const getNames = (predicate) => results.filter(predicate).map(({ name }) => name);
  const matchingResults = results.filter(({ matches }) => matches.length);
  const skippedNames = getNames((result) => !result.isSearched && !result.error);
  const columnNames = [...new Set(parseQuery(text).conditions.map(({ name }) => `“${name}”`))];
  const columnText = `${columnNames.length > 1 ? "all of the columns" : "a column named"} ${columnNames.join(", ")}`;
  const searchedCount = getNames((result) => result.isSearched && !result.error).length;
  let summary = `Differing rows match in ${matchingResults.length} of ${formatCount(searchedCount, "searched table")}.`;
  if (!results.length) summary = "This report has no differing rows to search.";
  else if (skippedNames.length === results.length) summary = `No table's differing rows have ${columnText}.`;
  else if (!searchedCount) summary = "No table could be searched.";
  const errors = new Set(results.map(({ error }) => error).filter(Boolean));
  return [
    createElement("p", { role: "status" }, summary),
    ...createTableNotices(
      "Searched only in part, as this page lacks some of their differing rows:",
      getNames((result) => result.isSearched && result.partialCoverage),
      text,
    ),
    ...[...errors].flatMap((error) =>
      createTableNotices(`${error} Not searched:`, getNames((result) => result.error === error), text),
    ),
    ...createTableNotices("Not searched, as their rows weren't compared:", uncomparedTables),
    ...createTableNotices(`Not searched, as they don't have ${columnText}:`, skippedNames, "", "muted"),
    ...matchingResults.flatMap((result) => result.matches.map((match) => createTableMatches(result, match))),
  ];
}

async function showEntitySearch() {
  const searchId = ++latestSearchId;
  const { table, filter } = readView();
  const text = table === null ? filter.trim() : "";
  entityResults.replaceChildren(text && "Searching…");
  entityResults.ariaBusy = Boolean(text);
  if (!text) return;
  entityInput.value = text;
  entitySection.hidden = false;
  let elements;
  try {
    const { rowPaths, uncomparedTables, entities } = await loadScriptData(pageData.searchPath);
    const entityFilters = findEntityFilters(entities, text);
    const results = [];
    // A few tables at a time bound the memory, and hide some of a bucket's latency.
    for (let start = 0; start < rowPaths.length && searchId === latestSearchId; start += 6) {
      const searches = rowPaths.slice(start, start + 6).map((entry) => searchTable(entry, text, entityFilters));
      results.push(...(await Promise.all(searches)));
    }
    if (searchId !== latestSearchId) return;
    elements = createSearchResults(results, uncomparedTables, text);
    if (!entityFilters.length && parseQuery(text).words.length) {
      const hint = "Searched as text, which misses rows that have only an id. To find those, use COLUMN=ID.";
      elements.splice(1, 0, createElement("p", { className: "muted" }, hint));
    }
  } catch (error) {
    elements = [createElement("p", { className: "callout" }, error.message)];
  }
  if (searchId !== latestSearchId) return;
  entityResults.replaceChildren(...elements);
  entityResults.ariaBusy = false;
  focusSection(entitySection.id);
}

entityForm.onsubmit = (event) => {
  event.preventDefault();
  location.hash = new URLSearchParams({ filter: entityInput.value });
};
getElement("tables").before(entitySection);
window.addEventListener("hashchange", showEntitySearch);
showEntitySearch();
