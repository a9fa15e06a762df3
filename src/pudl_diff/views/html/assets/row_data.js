// Decoding, searching and sorting the dictionary-encoded columns that row_data.py writes.

const collator = new Intl.Collator("en", { numeric: true });

/** Replace `column.data` with `codes`, `differs`, and the `dictionary` with its `offsets`. */
async function decodeColumn({ data, ...column }, rowCount) {
  const bytes = await decompressBytes(data);
  const codes = new Uint32Array(rowCount);
  let position = 0;
  for (let shift = 0; shift < 8 * column.codeWidth; shift += 8) {
    for (let row = 0; row < rowCount; row++) codes[row] |= bytes[position++] << shift;
  }
  const differs = column.role === "right" ? bytes.slice(position, (position += rowCount)) : null;
  const dictionary = new TextDecoder().decode(bytes.subarray(position));
  const offsets = new Uint32Array(column.valueCount + 1);
  for (let code = 1; code < offsets.length; code++) {
    offsets[code] = dictionary.indexOf("\0", offsets[code - 1]) + 1;
  }
  return { ...column, codes, differs, dictionary, offsets };
}

async function decodeGrid(grid) {
  const columns = await Promise.all(grid.columns.map((c) => decodeColumn(c, grid.rowCount)));
  columns.forEach((column, index) => {
    if (column.role !== "right") return;
    const left = columns[index - 1];
    Object.assign(left, { differs: column.differs, otherSide: column });
    column.otherSide = left;
  });
  return { ...grid, columns };
}

/** Return the text of dictionary entry `code`. That of a null is "null". */
function getEntry(column, code) {
  return column.dictionary.slice(column.offsets[code], column.offsets[code + 1] - 1);
}

function getCell(column, row) {
  return column.codes[row] ? getEntry(column, column.codes[row]) : null;
}

const TERM_PATTERN =
  /("[^"]+"|[\p{L}_][\p{L}\p{N}_.]*)\s*(!=|[<>=]=?)\s*(?:"(.*?)"|(\S*?))(?:,?\s|,?$)|"([^"]+)"(?!\S)|(\S+)/gu;
const ORDER_TESTS = {
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
};

/** Split `query` into `words` and `conditions`, or into the values of a `key` such as `(3, G1)`. */
function parseQuery(query) {
  const [words, conditions] = [[], []];
  const keyText = query.trim().match(/^\((.+)\)$/)?.[1];
  if (keyText) {
    const matches = [...keyText.matchAll(/\s*(?:"(.*?)"|([^,]+?))\s*(?:,|$)/g)];
    const key = matches.map(([, quoted, bare]) => ({ value: quoted ?? bare, isQuoted: !bare }));
    return key.length ? { words, conditions, key } : { words: [query.trim()], conditions, key };
  }
  for (const [, name, operator, quoted, bare, phrase, word] of query.matchAll(TERM_PATTERN)) {
    const operand = { value: quoted ?? bare, isQuoted: quoted !== undefined };
    if (name) conditions.push({ name: name.replaceAll('"', ""), operator, ...operand });
    else words.push(phrase ?? word);
  }
  return { words, conditions, key: [] };
}

/** Parse a number. An integer becomes a BigInt, as an id can exceed the precision of a float. */
function parseNumber(text) {
  if (/^[+-]?\d+$/.test(text)) return BigInt(text);
  return Number(text.replace(/^([+-]?)inf$/i, "$1Infinity") || NaN);
}

/** Return a function that orders a cell's text against `bound`, or null if `bound` is invalid. */
function buildComparator(column, bound) {
  if (column.isText) return (text) => collator.compare(text, bound);
  const compare = (a, b) => (a < b ? -1 : a > b ? 1 : a == b ? 0 : NaN); // == equates 3n and 3
  if (column.isNumber) {
    const number = parseNumber(bound.replace(/,(?=\d{3}(\D|$))/g, ""));
    return Number.isNaN(number) ? null : (text) => compare(parseNumber(text), number);
  }
  // A year or a month stands for all of its dates. The text of a duration has no order.
  const isoPattern = /^(\d{4}(-\d\d){0,2}($|[ T]\d\d)|\d\d:\d\d)/;
  if (!isoPattern.test(bound) || !isoPattern.test(getEntry(column, column.valueCount - 1))) return null;
  return (text) => compare(text.slice(0, bound.length).replace("T", " "), bound.replace("T", " "));
}

/** Return a test of a cell's text, which may be null. Throws if the condition is invalid. */
function buildCellTest(column, condition) {
  const { name, operator, value, isQuoted } = condition;
  if (operator === "!=") {
    const isEqual = buildCellTest(column, { ...condition, operator: "=" });
    return (text) => !isEqual(text);
  }
  if (!value && !isQuoted) throw new Error(`Expected a value after “${name}${operator}”.`);
  const isOrdering = operator in ORDER_TESTS;
  if (!isOrdering && !isQuoted && value === "null") return (text) => text === null;
  const range = isOrdering || isQuoted ? null : value.match(/^(.*?)\.\.(.*)$/);
  const lowercaseValue = value.toLowerCase();
  const isSameText = (text) => !isOrdering && text.toLowerCase() === lowercaseValue;
  const isLiteral = column.isNumber ? lowercaseValue === "nan" : column.isText || /^-?[\d.]+[a-zµ]/.test(value);
  if (column.valueCount === 1 || (isLiteral && !isOrdering && !range)) {
    return (text) => text !== null && isSameText(text);
  }
  const bounds = range
    ? [[range[1], ORDER_TESTS[">="]], [range[2], ORDER_TESTS["<="]]].filter(([bound]) => bound)
    : [[value, ORDER_TESTS[operator] ?? ((order) => order === 0)]];
  const tests = bounds.map(([bound, testOrder]) => {
    const compare = buildComparator(column, bound);
    if (compare) return (text) => testOrder(compare(text));
    const expected = column.isNumber ? "a number" : "an ISO date or time, or = with a duration,";
    throw new Error(`Expected ${expected} for the column “${name}”, but got “${bound}”.`);
  });
  return (text) => text !== null && (isSameText(text) || tests.every((test) => test(text)));
}

/** Return those of `rows` in which some of `columns` passes the test from `buildTest(column)`. */
function filterRowsByCell(rows, columns, buildTest) {
  const rowTests = columns.map((column) => {
    const [test, results] = [buildTest(column), new Int8Array(column.valueCount)];
    return (row) => (results[column.codes[row]] ||= test(getCell(column, row)) ? 1 : -1) > 0;
  });
  return rows.filter((row) => rowTests.some((test) => test(row)));
}

/** Return whether `text` is `printedText`, which a finding may have shortened at "…". */
function matchesPrintedText(text, printedText) {
  const [start, end] = printedText.split("…");
  return text === printedText || (end !== undefined && text.startsWith(start) && text.endsWith(end));
}

/** Match the values of a whole `key` by position, and those of a partial one in any key column. */
function filterRowsByKey(rows, grid, key) {
  const keyColumns = grid.columns.filter((column) => column.role === "key");
  if (keyColumns.length && key.length > keyColumns.length) {
    // A finding doesn't quote a value that contains a comma.
    const joinValues = (values) => values.join(",").replace(/\s*,\s*/g, ",");
    const expected = joinValues(key.map(({ value }) => value));
    const getKeyText = (row) => joinValues(keyColumns.map((c) => getEntry(c, c.codes[row])));
    return rows.filter((row) => matchesPrintedText(getKeyText(row), expected));
  }
  const candidateColumns = keyColumns.length ? keyColumns : grid.columns;
  return key.reduce((remainingRows, { value, isQuoted }, index) => {
    const columns = key.length === keyColumns.length ? [keyColumns[index]] : candidateColumns;
    const isNull = value === "null" && !isQuoted;
    const test = (text) => (text === null ? isNull : !isNull && matchesPrintedText(text, value));
    return filterRowsByCell(remainingRows, columns, () => test);
  }, rows);
}

/** Return the names in `conditions` that no grid of `grids` has as a column. */
function findUnknownColumns(grids, conditions) {
  const names = new Set(grids.flatMap((grid) => grid.columns.map((column) => column.name)));
  return [...new Set(conditions.map(({ name }) => name))].filter((name) => !names.has(name));
}

function buildWordPattern(word, flags = "") {
  return new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), `i${flags}`);
}

/** Return a flag for each dictionary entry that contains `word`, or null if none does. */
function findMatchingCodes({ dictionary, offsets, valueCount }, word) {
  const pattern = buildWordPattern(word, "g");
  let flags = null;
  for (let code = 0; code < valueCount && pattern.test(dictionary); ) {
    while (offsets[code + 1] < pattern.lastIndex) code++;
    (flags ??= new Uint8Array(valueCount))[code] = 1;
    pattern.lastIndex = offsets[++code];
  }
  return flags;
}

/** Return the indices of the rows of `grid` that match a parsed query, on either side. */
function searchRows(grid, { words, conditions, key }) {
  let rows = Array.from({ length: grid.rowCount }, (_, row) => row);
  for (const condition of conditions) {
    const columns = grid.columns.filter((column) => column.name === condition.name);
    rows = filterRowsByCell(rows, columns, (column) => buildCellTest(column, condition));
  }
  if (key.length) rows = filterRowsByKey(rows, grid, key);
  for (const word of words) {
    const pattern = buildWordPattern(word);
    const isMatch = new Uint8Array(grid.rowCount);
    let pendingRows = rows;
    for (const column of grid.columns) {
      const { codes } = column;
      if (pendingRows.length * 8 < column.valueCount) {
        for (const row of pendingRows) isMatch[row] = pattern.test(getEntry(column, codes[row]));
      } else {
        const flags = findMatchingCodes(column, word);
        if (!flags) continue;
        for (const row of pendingRows) isMatch[row] = flags[codes[row]];
      }
      pendingRows = pendingRows.filter((row) => !isMatch[row]);
    }
    rows = rows.filter((row) => isMatch[row]);
  }
  return rows;
}

/** Return the rank of each code. Those of text are in no order, so it is ranked by collation. */
function computeRanks(column) {
  const codes = Array.from({ length: column.valueCount }, (_, code) => code);
  if (!column.isText) return codes;
  const texts = codes.map((code) => getEntry(column, code));
  const ranks = new Uint32Array(codes.length);
  codes.sort((a, b) => collator.compare(texts[a], texts[b]));
  codes.forEach((code, rank) => (ranks[code] = rank));
  return ranks;
}

/** Return `rows` sorted by `column`, with nulls last in either `direction` (1 or -1). */
function sortRows(rows, column, direction) {
  const { codes } = column;
  const ranks = (column.ranks ??= computeRanks(column));
  return rows.toSorted(
    (a, b) => !codes[a] - !codes[b] || direction * (ranks[codes[a]] - ranks[codes[b]]),
  );
}

