// One grid of rows, with sorting and paging.

const GRID_TITLES = {
  changed: "Changed rows",
  paired: "≈ Inferred pairs of a removed and an added row",
  removed: "− Only on the left (removed)",
  added: "+ Only on the right (added)",
};
const MAX_CELL_LENGTH = 120;
const MAX_CARD_CONTEXT_CELLS = 3;
// The same query as in rows.css, which lays each row out as a card.
const cardLayoutQuery = matchMedia("(width < 48rem), (height < 30rem)");

/** Format `text` as labels.py does, but keep the character at `focusIndex` if it is shortened. */
function formatCellText(text, focusIndex, otherText) {
  const needsQuotes = /^(null)?$|^ | $| {2}/.test(text);
  if (otherText !== null) text = escapeLookalike(text, otherText);
  if (text.length > MAX_CELL_LENGTH) {
    const start = Math.max(focusIndex - MAX_CELL_LENGTH / 6, 0);
    const end = start + MAX_CELL_LENGTH;
    text = (start ? "…" : "") + text.slice(start, end) + (end < text.length ? "…" : "");
  }
  text = escapeControlCharacters(text);
  return needsQuotes ? `"${text}"` : text;
}

function joinClassNames(column, flags = {}) {
  const allFlags = { number: column.isNumber, ...flags };
  return [column.role, ...Object.keys(allFlags).filter((flag) => allFlags[flag])].join(" ");
}

function createCell(column, row, patterns) {
  const text = getCell(column, row);
  const highlighted = column.differs?.[row];
  const matchIndex = Math.max(-1, ...patterns.map((pattern) => (text ?? "null").search(pattern)));
  const otherText = highlighted ? getCell(column.otherSide, row) : null;
  const focusIndex = highlighted ? findFirstDifference(text ?? "", otherText ?? "") : matchIndex;
  const flags = { null: text === null, highlighted, match: matchIndex >= 0 };
  const label = text === null ? "null" : formatCellText(text, focusIndex, otherText);
  const cell = createElement("td", { className: joinClassNames(column, flags) }, label);
  if (text?.length > MAX_CELL_LENGTH) cell.title = text;
  cell.dataset.label = column.label;
  return cell;
}

/** Create a row. As a card, it hides its unchanged cells past the first few until it is clicked. */
function createRow(columns, row, patterns) {
  const cells = columns.map((column) => createCell(column, row, patterns));
  if (cardLayoutQuery.matches) {
    // A card hides the left cell, so that a line can't break between the two sides.
    cells.forEach((cell, index) => {
      if (!cell.matches(".highlighted.right")) return;
      const [left, right] = [cells[index - 1], cell].map(({ textContent, classList }) =>
        createElement("span", { className: classList.contains("null") ? "null" : "" }, textContent),
      );
      left.classList.add("left-value");
      cell.classList.remove("null");
      cell.replaceChildren(left, " → ", right);
    });
  }
  const isContext = (cell) => !cell.matches(".key, .highlighted, .match, .left");
  const optionalCells = cells.filter(isContext).slice(MAX_CARD_CONTEXT_CELLS);
  for (const cell of optionalCells) cell.classList.add("optional");
  const element = createElement("tr", {}, ...cells);
  if (optionalCells.length && cardLayoutQuery.matches) {
    const toggle = () => (button.ariaExpanded = element.classList.toggle("expanded"));
    const text = formatCount(optionalCells.length, "more column");
    const button = createButton(text, toggle, { ariaExpanded: "false" });
    element.append(createElement("td", { className: "expander" }, button));
  }
  return element;
}

/** Make the key columns sticky, unless they take more than half of the width of `scroller`. */
function pinKeyColumns(scroller) {
  const widths = [...scroller.querySelectorAll("th.key")].map((cell) => cell.offsetWidth);
  const offsets = widths.map((_, index) => widths.slice(0, index).reduce((a, b) => a + b, 0));
  if (cardLayoutQuery.matches || offsets.at(-1) + widths.at(-1) > scroller.clientWidth / 2) return;
  for (const cell of scroller.querySelectorAll(".key")) {
    Object.assign(cell.style, { position: "sticky", left: `${offsets[cell.cellIndex]}px` });
  }
}

class GridView {
  #sort = null;
  #onSort;
  #pageIndex = 0;
  #patterns = [];
  #columns = [];
  #selectedRows = [];
  #count = createElement("span", { className: "muted row-count" });
  #head = createElement("tr");
  #body = createElement("tbody");
  #range = createElement("span", { role: "status" });
  #pageButtons = [
    ["First", () => 0],
    ["Previous", () => this.#pageIndex - 1],
    ["Next", () => this.#pageIndex + 1],
    ["Last", () => Infinity],
  ].map(([text, getIndex]) => createButton(text, () => this.#turnPage(getIndex())));
  #pager = createElement("p", { className: "pager" }, ...this.#pageButtons.toSpliced(2, 0, this.#range));

  /** `onSort` receives the sort that a click on a heading asks for. */
  constructor(grid, onSort = (sort) => this.setSort(sort)) {
    this.#onSort = onSort;
    this.grid = grid;
    /** The indices of the selected rows, in the displayed order. */
    this.rows = [];
    const table = createElement("table", {}, createElement("thead", {}, this.#head), this.#body);
    this.element = createElement(
      "div",
      { className: `grid ${grid.kind}` },
      createElement("header", {}, createElement("h3", {}, GRID_TITLES[grid.kind]), this.#count),
      createElement("div", { className: "scroller" }, table),
      this.#pager,
    );
  }

  /** Show `rows`, marking the query's `words`, with the columns that explain the selection after the key. */
  selectRows(rows, { words, conditions }, columnName, sort = null) {
    this.#selectedRows = rows;
    this.#patterns = words.map((word) => buildWordPattern(word));
    const isMatch = (column) =>
      rows.length && this.#patterns.some((p) => p.test(getEntry(column, column.codes[rows[0]])));
    // A column that changed in none of these rows needs only one side.
    const columns = this.grid.columns.flatMap((column) => {
      if (!column.differs || rows.some((row) => column.differs[row])) return [column];
      return column.role === "left" ? [] : [(column.unpaired ??= { ...column, role: "", differs: null })];
    });
    const matchingNames = columns.filter(isMatch).slice(0, 2).map((column) => column.name);
    matchingNames.push(...conditions.map(({ name }) => name));
    const getRank = ({ name, role, differs }) =>
      [role === "key", matchingNames.includes(name), name === columnName, differs, true].findIndex(Boolean);
    this.#columns = columns.toSorted((a, b) => getRank(a) - getRank(b));
    this.#head.replaceChildren(...this.#columns.map((column) => this.#createHeading(column)));
    const total = formatCount(this.grid.rowCount, this.grid.kind === "paired" ? "pair" : "row");
    const isSubset = rows.length < this.grid.rowCount;
    this.#count.textContent = isSubset ? `${formatInteger(rows.length)} of ${total}` : total;
    this.element.hidden = !rows.length;
    this.setSort(sort);
  }

  #createHeading(column) {
    const onclick = () => {
      const isAscending = this.#findSortColumn() === column && this.#sort.direction > 0;
      this.#onSort({ name: column.name, isLeft: column.role === "left", direction: isAscending ? -1 : 1 });
    };
    const button = createButton(createElement("span", {}, column.label), null);
    if (column.differs) button.append(" ", createElement("small", {}, column.role));
    return createElement("th", { className: joinClassNames(column), scope: "col", onclick }, button);
  }

  #findSortColumn() {
    const columns = this.#columns.filter((column) => column.name === this.#sort?.name);
    return columns.at(this.#sort?.isLeft ? 0 : -1);
  }

  /** Sort by the column `sort.name`, if this grid has it. Null restores the original order. */
  setSort(sort) {
    this.#sort = sort;
    const [column, direction] = [this.#findSortColumn(), sort?.direction];
    this.rows = column ? sortRows(this.#selectedRows, column, direction) : this.#selectedRows;
    this.#columns.forEach((other, index) => {
      const order = direction > 0 ? "ascending" : "descending";
      this.#head.cells[index].ariaSort = other === column ? order : null;
    });
    this.showPage(0);
  }

  #turnPage(index) {
    this.showPage(index);
    if (this.element.getBoundingClientRect().top < 0) this.element.scrollIntoView();
  }

  showPage(index) {
    const pageSize = cardLayoutQuery.matches ? 10 : 20;
    const lastIndex = Math.max(Math.ceil(this.rows.length / pageSize) - 1, 0);
    this.#pageIndex = Math.min(Math.max(index, 0), lastIndex);
    const start = this.#pageIndex * pageSize;
    const rows = this.rows.slice(start, start + pageSize);
    this.#body.replaceChildren(...rows.map((row) => createRow(this.#columns, row, this.#patterns)));
    const [first, last, total] = [start + 1, start + rows.length, this.rows.length].map(formatInteger);
    this.#range.textContent = `${first}–${last} of ${total}`;
    this.#pager.hidden = !lastIndex;
    // A disabled button would lose the keyboard focus.
    this.#pageButtons.forEach((button, buttonIndex) => {
      button.ariaDisabled = this.#pageIndex === (buttonIndex < 2 ? 0 : lastIndex);
    });
    for (const cell of this.#head.cells) cell.removeAttribute("style");
    pinKeyColumns(this.#body.closest(".scroller"));
  }
}

