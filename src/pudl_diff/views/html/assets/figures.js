// Rendering of figures with Vega.

const vegaViews = new WeakMap();
// Vega runs after this script, so that it doesn't delay the list of tables.
const vegaIsReady = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));

async function renderFigure(card, figure) {
  await vegaIsReady;
  const template = pageData.templates[figure.chart];
  const params = [...figure.specOverrides.params, ...(template.params ?? [])];
  const spec = structuredClone({ ...template, ...figure.specOverrides, params });
  const theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const { view } = await vegaEmbed(card.querySelector(".frame > div"), spec, { tooltip: { theme } });
  if (!card.isConnected) return view.finalize();
  vegaViews.set(card, view);
  card.ariaBusy = "false";
}

const overflowObserver = new ResizeObserver((entries) => {
  for (const frame of new Set(entries.map(({ target }) => target.closest(".frame")))) {
    frame.previousElementSibling.hidden = frame.scrollWidth <= frame.clientWidth + 1;
  }
});

/** Insert a hint before `frame`, which is visible whenever the content of `frame` is wider than it. */
function addScrollHint(frame) {
  frame.before(createElement("p", { className: "scroll-hint", hidden: true }, "Too wide to fit: scroll sideways →"));
  for (const element of [frame, frame.firstElementChild]) overflowObserver.observe(element);
}

function createScrollFrame(content) {
  const container = createElement("div", {}, createElement("div", { className: "frame" }, content));
  addScrollHint(container.firstElementChild);
  return container;
}

/** Replace the children of `container` with a card for each of `figures`, and return the cards. */
function showFigures(container, figures) {
  for (const card of container.children) vegaViews.get(card)?.finalize();
  for (const element of container.querySelectorAll(".frame, .frame > *")) overflowObserver.unobserve(element);
  const cards = figures.map((figure) => {
    const chart = createElement("div");
    chart.style.minWidth = `${figure.minWidth}px`;
    if (figure.maxWidth) chart.style.maxWidth = `${figure.maxWidth}px`;
    const card = createElement(
      "figure",
      { ariaBusy: "true" },
      createElement("h3", {}, figure.title),
      createScrollFrame(chart),
      createElement("figcaption", {}, createElement("p", { className: "muted" }, figure.caption)),
    );
    card.dataset.chart = figure.chart;
    chart.style.minHeight = `${figure.specOverrides.height}px`;
    return card;
  });
  container.replaceChildren(...cards);
  // One task per figure, so that the page stays responsive while they render.
  cards.forEach((card, index) => {
    setTimeout(() => card.isConnected && renderFigure(card, figures[index]));
  });
  return cards;
}

