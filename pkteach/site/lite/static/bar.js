// The entry point of the toolbar above JupyterLite. Each module in bar/ has one of its jobs.
import { connectEditor } from "./bar/editor.js";
import { enableFreshCopy } from "./bar/fresh-copy.js";
import { enableImport } from "./bar/import.js";
import { connectKernel, refreshPackageCache } from "./bar/kernel.js";
import { liteUrl, pageType } from "./bar/site.js";
import { guardStorage } from "./bar/storage.js";
import { attachToolbar, enableButton } from "./bar/toolbar.js";

// Poll, since JupyterLite gives an external script no event for its start or its document.
async function waitUntil(getValue) {
  while (!getValue()) await new Promise((resolve) => setTimeout(resolve, 50));
  return getValue();
}

function downloadNotebook({ path, model }) {
  const file = new Blob([JSON.stringify(model.toJSON(), null, 1)], { type: "application/x-ipynb+json" });
  const link = { href: URL.createObjectURL(file), download: path.split("/").pop() };
  Object.assign(document.createElement("a"), link).click();
}

function substituteSiteUrl(model) {
  const firstCell = model.cells.get(0)?.sharedModel;
  if (firstCell?.source.includes("BOOK_ADDRESS/")) firstCell.source = firstCell.source.replace("BOOK_ADDRESS/", new URL("..", liteUrl));
}

if (pageType === "notebooks") refreshPackageCache();
attachToolbar();
const app = await waitUntil(() => window.jupyterapp);
await app.started;
const storage = guardStorage(app.serviceManager.contents);

if (pageType === "tree") {
  enableImport(storage);
} else {
  const context = await waitUntil(() => app.shell.currentWidget?.context);
  const isNotebook = Boolean(context.model.cells);
  if (isNotebook) connectKernel(context.sessionContext);
  await context.ready;
  if (isNotebook) substituteSiteUrl(context.model);
  const editor = await connectEditor(context, storage);
  enableImport(storage, editor);
  if (isNotebook) {
    enableButton("download", () => downloadNotebook(context));
    await enableFreshCopy(storage, editor);
  }
}
