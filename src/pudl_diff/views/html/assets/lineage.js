// Highlighting of the edges of the lineage node that has the pointer or the focus.

function highlightLineageEdges({ target }) {
  const name = target.closest("li")?.dataset.name;
  for (const edge of getElement("lineage-graph").querySelectorAll("path")) {
    edge.classList.toggle("active", [edge.dataset.parent, edge.dataset.child].includes(name));
  }
}

if (getElement("lineage-nodes")) {
  addScrollHint(getElement("lineage-graph").parentElement);
  createLinkList(getElement("lineage-nodes"));
  for (const type of ["pointerover", "pointerleave", "focusin"]) {
    getElement("lineage-nodes").addEventListener(type, highlightLineageEdges);
  }
}

