// Long lists of links to tables. Each is one stop for the Tab key, and the arrow keys move within it.

/** Set up the children of `list`, and return a function that makes one of them the tab stop. */
function createLinkList(list) {
  const items = [...list.children];
  const findItem = (target) => items.find((item) => item.contains(target));
  function setTabStop(targetItem) {
    for (const item of items) item.querySelector("a").tabIndex = item === targetItem ? 0 : -1;
  }
  list.onclick = ({ target }) => {
    if (!target.closest("a")) findItem(target)?.querySelector("a").click();
  };
  list.onkeydown = (event) => {
    const visibleItems = items.filter((item) => !item.hidden);
    const index = visibleItems.indexOf(findItem(event.target));
    const indices = { ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: visibleItems.length - 1 };
    const item = visibleItems[indices[event.key]];
    if (!item) return;
    event.preventDefault();
    setTabStop(item);
    item.querySelector("a").focus();
  };
  setTabStop(items[0]);
  return setTabStop;
}

