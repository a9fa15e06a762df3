// Rows as CSV, and commands as shell text. Neither lets a name or a value become code.

const NUMBER_PATTERN = /^-?(\d+(\.\d+)?(e[+-]?\d+)?|inf|nan)$/i;
// The start of a cell. A spreadsheet may also split cells at a semicolon, a tab or a line break.
const FORMULA_PATTERN = /(?<=^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])|^(?=[\t\r])/g;

/** Format a CSV field. Null is empty, and an apostrophe precedes text that reads as a formula. */
function formatCsvField(text, isNumber = false) {
  if (text === null) return "";
  if (isNumber && NUMBER_PATTERN.test(text)) return text;
  return `"${text.replace(FORMULA_PATTERN, "'").replaceAll('"', '""')}"`;
}

/** Build one CSV file from `selections`, each of which has a `grid` and the indices of `rows`. */
function buildCsv(selections) {
  const allColumns = selections.flatMap(({ grid }) => grid.columns);
  const pairedNames = new Set(allColumns.filter((c) => c.differs).map((c) => c.name));
  const fields = [...new Set(allColumns.map((column) => column.name))].flatMap((name) =>
    pairedNames.has(name) ? ["left", "right"].map((side) => ({ name, side })) : [{ name }],
  );
  const headings = fields.map(({ name, side }) => (side ? `${name} (${side})` : name));
  let kindHeading = "change";
  while (headings.includes(kindHeading)) kindHeading = `_${kindHeading}`;
  const lines = [[kindHeading, ...headings].map((text) => formatCsvField(text)).join(",")];
  for (const { grid, rows } of selections) {
    const absentSide = { removed: "right", added: "left" }[grid.kind] ?? null;
    const columns = fields.map(({ name, side }) =>
      grid.columns.find((c) => c.name === name && (c.differs ? c.role === side : side !== absentSide)),
    );
    const kind = grid.kind === "paired" ? "inferred pair" : grid.kind;
    for (const row of rows) {
      const cells = columns.map((c) => (c ? formatCsvField(getCell(c, row), c.isNumber) : ""));
      lines.push(`${kind},${cells.join(",")}`);
    }
  }
  // Excel needs the byte order mark to read UTF-8.
  return new Blob(["\ufeff", ...lines.map((line) => `${line}\r\n`)], { type: "text/csv" });
}

function downloadFile(name, blob) {
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Quote `text` as one word of a POSIX shell. */
function quoteShellWord(text) {
  return /^[\w@%+:,./-][\w@%+=:,./-]*$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`;
}

/** Join the `words` of a command, with the report directory in place of a null. */
function formatCommand(words) {
  const getDirectory = () => {
    const url = new URL(".", location.href);
    if (url.protocol !== "file:") return url.origin + url.pathname;
    return decodeURIComponent(url.pathname).replace(/^\/(?=[A-Za-z]:)/, "");
  };
  const resolveWord = (word) => word ?? pageData.reportDirectory ?? getDirectory();
  return words.map((word) => quoteShellWord(resolveWord(word))).join(" ");
}

