// The history view: a heatmap of tables by builds, and the timeline of one table.

const ROW_KINDS = { added: "+", changed: "~", removed: "−" };
// The lower bound of differing rows for each shade of the heatmap.
const HEATMAP_THRESHOLDS = [0, 10, 1_000, 100_000];
const HEATMAP_LEGEND = {
  identical: "identical",
  "level-0": "under 10 rows differ",
  "level-1": "10+",
  "level-2": "1,000+",
  "level-3": "100,000+",
  new: "new",
  dropped: "dropped",
  unverified: "not compared",
};
let historyLoad = null;

function loadHistory() {
  return (historyLoad ??= loadScriptData(pageData.historyPath));
}

function createSvgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** Create an SVG image with one unit of width for each build, and a height of 1. */
function createBuildImage(builds, ...children) {
  const attributes = { viewBox: `0 0 ${builds.length} 1`, preserveAspectRatio: "none" };
  return createSvgElement("svg", attributes, ...children);
}

function parseRecord(values) {
  if (!values) return null;
  const [rowCount, status = "identical", added = 0, changed = 0, removed = 0, schemaChangeCount = 0] = values;
  const differingCount = added + changed + removed;
  return { rowCount, status, added, changed, removed, schemaChangeCount, differingCount };
}

function describeChanges(record) {
  if (!record) return "absent";
  const parts = Object.keys(ROW_KINDS)
    .filter((kind) => record[kind])
    .map((kind) => `${formatInteger(record[kind])} ${kind}`);
  if (record.schemaChangeCount) parts.push(formatCount(record.schemaChangeCount, "schema change"));
  return parts.join(", ") || (HEATMAP_LEGEND[record.status] ?? record.status);
}

function describeBuild(build, record) {
  const rowCount = record?.rowCount == null ? "" : `; ${formatCount(record.rowCount, "row")} in all`;
  return `${build.label}: ${describeChanges(record)}${rowCount}`;
}

function createDateAxis(builds) {
  const labels = [builds[0], builds.at(-1)].map(({ date }) => createElement("span", {}, date));
  return createElement("div", { className: "date-axis muted" }, ...labels);
}

function createLegend(labels) {
  const items = Object.entries(labels).map(([className, text]) =>
    createElement("span", {}, createElement("i", { className }), text),
  );
  return createElement("p", { className: "metadata legend" }, ...items);
}

function createHeatmapRow(builds, table) {
  const records = table.records.map(parseRecord);
  const paths = {};
  records.forEach((record, index) => {
    if (!record) return;
    const level = HEATMAP_THRESHOLDS.findLastIndex((bound) => record.differingCount >= bound);
    const className = record.status === "changed" ? `level-${level}` : record.status;
    paths[className] = `${paths[className] ?? ""}M${index} 0h.92v1h-.92z`;
  });
  const marks = Object.entries(paths).map(([name, d]) => createSvgElement("path", { class: name, d }));
  const cells = createElement("div", { className: "cells" }, createBuildImage(builds, ...marks));
  cells.onpointermove = ({ clientX }) => {
    const { left, width } = cells.getBoundingClientRect();
    const index = Math.floor(((clientX - left) / width) * builds.length);
    if (builds[index]) cells.title = describeBuild(builds[index], records[index]);
  };
  const link = createElement("a", { href: `#${new URLSearchParams({ table: table.name })}` }, table.label);
  return createElement("li", {}, link, createElement("small", {}, table.frequency), cells);
}

async function showHistoryHeatmap() {
  const container = getElement("history-heatmap");
  try {
    const { summary, builds, tables } = await loadHistory();
    const rows = tables.filter((t) => t.frequency).map((table) => createHeatmapRow(builds, table));
    const list = createElement("ul", { className: "scroller" }, ...rows);
    createLinkList(list);
    const caption = rows.length ? "The tables that changed in any of them, most often first." : "No table changed.";
    container.replaceChildren(createElement("p", { className: "muted" }, `${summary} ${caption}`));
    if (rows.length) container.append(list, createDateAxis(builds), createLegend(HEATMAP_LEGEND));
  } catch (error) {
    container.replaceChildren(createElement("p", { className: "callout" }, error.message));
  }
}

/** Create a chart whose column for each build has a tooltip, and links to its commit. */
function createTimelineChart(title, [minimum, maximum], builds, records, marks) {
  const columns = builds.map((build, x) => {
    const tooltip = createSvgElement("title", {}, describeBuild(build, records[x]));
    const area = createSvgElement("rect", { class: "hover-area", x, width: 1, height: 1 }, tooltip);
    return build.commit ? createSvgElement("a", { href: build.commit.url, tabindex: -1 }, area) : area;
  });
  const bounds = [...new Set([maximum, minimum])].map((n) => createElement("span", {}, formatInteger(n)));
  return createElement(
    "div",
    { className: "timeline" },
    createElement("h4", {}, title),
    createElement("div", { className: "value-axis muted" }, ...bounds),
    createBuildImage(builds, ...marks, ...columns),
    createDateAxis(builds),
  );
}

function createRowCountChart(builds, records) {
  const counts = records.map((record) => record?.rowCount ?? null);
  const knownCounts = counts.filter((count) => count !== null);
  const [minimum, maximum] = [Math.min(...knownCounts), Math.max(...knownCounts)];
  const getY = (count) => (maximum > minimum ? (maximum - count) / (maximum - minimum) : 0.5);
  const steps = counts.map((count, x) =>
    count === null ? "" : `${counts[x - 1] == null ? "M" : "L"}${x} ${getY(count)}h1`,
  );
  const line = createSvgElement("path", { class: "line", d: steps.join("") });
  return knownCounts.length ? createTimelineChart("Row count", [minimum, maximum], builds, records, [line]) : "";
}

function createChangeChart(builds, records) {
  const maximum = Math.max(...records.map((record) => record?.differingCount ?? 0));
  const bars = records.flatMap((record, index) => {
    if (!record?.differingCount) return [];
    const barHeight = Math.max(record.differingCount / maximum, 0.03); // always visible
    let y = 1;
    return Object.keys(ROW_KINDS).map((kind) => {
      const height = (barHeight * record[kind]) / record.differingCount;
      return createSvgElement("rect", { class: kind, x: index + 0.1, width: 0.8, y: (y -= height), height });
    });
  });
  return maximum ? createTimelineChart("Differing rows", [0, maximum], builds, records, bars) : "";
}

function createBuildList(builds, records) {
  const createRow = (tag, cells) => createElement("tr", {}, ...cells.map((c) => createElement(tag, {}, c)));
  const rows = builds.map(({ label, commit }, index) =>
    createRow("td", [
      label,
      commit ? createElement("a", { href: commit.url }, commit.text) : "",
      describeChanges(records[index]),
      records[index]?.rowCount?.toLocaleString("en") ?? "",
    ]),
  );
  const head = createElement("thead", {}, createRow("th", ["Build", "Commit", "Changes", "Rows"]));
  const table = createElement("table", {}, head, createElement("tbody", {}, ...rows.reverse()));
  return createElement(
    "details",
    {},
    createElement("summary", {}, "Builds and commits"),
    createElement("div", { className: "scroller" }, table),
  );
}

/** Show the timeline of table `name`, if `buildHistory` has one. */
function showTableHistory(buildHistory, name) {
  const records = buildHistory?.tables.find((table) => table.name === name)?.records.map(parseRecord);
  const container = getElement("table-history");
  container.hidden = !records?.some(Boolean);
  if (container.hidden) return;
  const { builds, timelineNotes } = buildHistory;
  const kinds = Object.entries(ROW_KINDS).filter(([kind]) => records.some((record) => record?.[kind]));
  container.replaceChildren(
    createElement("h3", {}, `The last ${formatCount(builds.length, "build")}`),
    ...timelineNotes.map((note) => createElement("p", { className: "muted" }, note)),
    createElement("div", { className: "timelines" }, createRowCountChart(builds, records), createChangeChart(builds, records)),
    createLegend(Object.fromEntries(kinds.map(([kind, sign]) => [kind, `${sign} ${kind}`]))),
    createBuildList(builds, records),
  );
}

if (pageData.historyPath) showHistoryHeatmap();

