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

/** Split `query` into words and quoted phrases. It may be a key as findings print it: `(3, G1)`. */
function parseSearchTerms(query) {
  const keyValues = query.trim().match(/^\((.+)\)$/)?.[1];
  const pattern = keyValues ? /"([^"]+)"(?=, |$)|(\S+?)(?:, |\s|$)/g : /"([^"]+)"(?!\S)|(\S+)/g;
  return [...(keyValues ?? query).matchAll(pattern)].map(([, phrase, word]) => phrase ?? word);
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

/** Return the indices of the rows of `grid` in which each of `words` is in some cell. */
function searchRows(grid, words) {
  let rows = Array.from({ length: grid.rowCount }, (_, row) => row);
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

