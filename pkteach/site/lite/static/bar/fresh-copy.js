// "Fresh copy": replaces a notebook with the site's edition, or with the file as it was imported.
import { fetchRevalidated, openNotebook } from "./site.js";
import { enableButton, fileInput, showDialog, showNotice } from "./toolbar.js";

// An imported notebook's metadata holds the ID of its original, which is stored as a hidden file.
// The ID survives a rename and a download, and marks a download as no longer original.
const ORIGINAL_ID_KEY = "pkteach_original";
const getOriginalPath = (id) => `.original-${Number(id)}.json`;

/** If the imported `notebook` has never been worked on, store it as an original and add its ID. */
export async function storeOriginal(storage, notebook) {
  const { metadata, cells } = notebook;
  if (ORIGINAL_ID_KEY in metadata || cells.some((cell) => cell.execution_count)) return;
  metadata[ORIGINAL_ID_KEY] = Math.floor(Math.random() * Number.MAX_SAFE_INTEGER);
  await storage.writeFile(getOriginalPath(metadata[ORIGINAL_ID_KEY]), { type: "file", format: "json", content: notebook });
}

async function requestOriginal() {
  const message = "This browser has no untouched copy of this notebook. Choose the file that your instructor posted. Your work so far will be kept.";
  if ((await showDialog("Start afresh?", message, { cancel: "Cancel", choose: "Choose the file" })) === "choose") fileInput.click();
}

export async function enableFreshCopy(storage, editor) {
  const { context } = editor;
  const editionByPath = await (await fetchRevalidated("editions.json")).json();
  const edition = context.model.getMetadata("pkteach_edition");
  const isShipped = () => Object.hasOwn(editionByPath, context.path);
  if (isShipped() && editionByPath[context.path] !== edition) showNotice("The book has a newer edition of this notebook: choose Fresh copy to get it.");

  enableButton("fresh", async () => {
    const { path } = context;
    const original = await storage.findFile(getOriginalPath(context.model.getMetadata(ORIGINAL_ID_KEY)), { content: true });
    if (!isShipped() && !original) {
      if (!edition) return requestOriginal();
      const message = "This is your own copy of one of the book's notebooks. To start again, open that notebook from its page in the book.";
      return showDialog("Start afresh?", message, { close: "Close" });
    }
    const message = `Your work so far will be kept under another name, beside ${path} in All notebooks.`;
    if ((await showDialog("Start afresh?", message, { cancel: "Cancel", restart: "Start afresh" })) !== "restart") return;
    if (isShipped()) await (await fetchRevalidated(`files/${path}`)).blob();
    await editor.close(() => (isShipped() ? storage.deleteFile(path) : storage.writeFile(path, original)));
    openNotebook(path);
  });
}
