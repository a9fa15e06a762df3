// Loading data from the scripts in the details directory.

const scriptData = new WeakMap();

window.receiveData = (data) => scriptData.set(document.currentScript, data);

/** Run the script at `src`, and return the data that it passes to `receiveData`. */
async function loadScriptData(src) {
  const script = createElement("script", { src });
  await new Promise((resolve) => {
    script.onload = script.onerror = resolve;
    document.head.append(script);
  });
  script.remove();
  if (scriptData.has(script)) return scriptData.get(script);
  throw new Error(
    `Can't load ${src}. Keep that directory next to this page, or reload if the report was replaced.`,
  );
}

/** Call `callback` once, when `element` is about to scroll into view. Returns the observer. */
function whenNearViewport(element, callback) {
  const observer = new IntersectionObserver(
    (entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      observer.disconnect();
      callback();
    },
    { rootMargin: "300px" },
  );
  observer.observe(element);
  return observer;
}

