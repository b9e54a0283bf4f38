// Python, numpy and pkteach in a web worker, so that computing never blocks the page.
// It posts its progress to runtime.js: {received, total}, then {vega}, then {ready} or {failure}.
const PYODIDE_URL = new URL("vendor/pyodide/", location).href;
const MIME_TYPES = { js: "text/javascript", mjs: "text/javascript", wasm: "application/wasm" };

function postFailure(failure, error) {
  postMessage({ failure, detail: `${error?.stack ?? error}` });
}

async function fetchOrThrow(path) {
  const response = await fetch(path, { cache: "no-cache" });
  if (!response.ok) throw new Error(`${path}: status ${response.status}`);
  return response;
}

// Return every file as a blob, by name. The sizes come from runtime.json, since a server may compress files.
async function downloadFiles() {
  const sizes = await (await fetchOrThrow("runtime.json")).json();
  const total = Object.values(sizes).reduce((a, b) => a + b);
  let received = 0;
  const files = Object.keys(sizes).map(async (path) => {
    const reader = (await fetchOrThrow(path)).body.getReader();
    const chunks = [];
    for (let chunk; (chunk = (await reader.read()).value); ) {
      chunks.push(chunk);
      postMessage({ received: (received += chunk.length), total });
    }
    return [path.split("/").pop(), new Blob(chunks, { type: MIME_TYPES[path.split(".").pop()] })];
  });
  return Object.fromEntries(await Promise.all(files));
}

async function startPython(files) {
  postMessage({ vega: files["vega.js"] });
  // Pyodide fetches its own files, which are already downloaded.
  self.fetch = async (url) => new Response(files[`${url}`.split("/").pop()]);
  // It only logs WebAssembly that it cannot compile, and then hangs.
  console.warn = (warning) => warning instanceof Error && postFailure("start", warning);
  const importBlob = (name) => import(URL.createObjectURL(files[name]));
  const { loadPyodide } = await importBlob("pyodide.mjs");
  const createPyodideModule = (await importBlob("pyodide.asm.mjs")).default;
  const pyodide = await loadPyodide({ indexURL: PYODIDE_URL, createPyodideModule });
  for (const name of ["numpy.zip", "pkteach.zip"]) pyodide.unpackArchive(await files[name].arrayBuffer(), "zip");
  const respond = pyodide.runPython(`
from functools import cache
from pkteach.explorers import load
from pkteach.explorers.session import Session
get_session = cache(lambda name: Session(load(name)))
lambda name, request: get_session(name).respond(request)
`);
  onmessage = ({ data }) => {
    try {
      postMessage({ reply: respond(data.name, data.request) });
    } catch (error) {
      postFailure("compute", error);
    }
  };
  postMessage({ ready: true });
}

downloadFiles().then(
  (files) => startPython(files).catch((error) => postFailure("start", error)),
  (error) => postFailure("download", error),
);
