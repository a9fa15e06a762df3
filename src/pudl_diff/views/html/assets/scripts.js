// Loading data that is embedded in the page, or else in a script of the details directory.

const scriptData = new WeakMap();

window.receiveData = (data) => scriptData.set(document.currentScript, data);

/** Parse the data of path `src`. The page's element with that id takes precedence over the file. */
async function loadScriptData(src) {
  const base64 = getElement(src)?.textContent ?? (await runDataScript(src));
  return JSON.parse(new TextDecoder().decode(await decompressBytes(base64)));
}

/** Run the script at `src`, and return the data that it passes to `receiveData`. */
async function runDataScript(src) {
  const script = createElement("script", { src });
  await new Promise((resolve) => {
    script.onload = script.onerror = resolve;
    document.head.append(script);
  });
  script.remove();
  if (scriptData.has(script)) return scriptData.get(script);
  throw new Error(
    `These rows exceed the size that this page embeds, and it can't load ${src}. ` +
      "Open the page from a copy of the whole report directory, or reload if the report was replaced.",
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

