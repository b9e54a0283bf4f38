// Saves the open document as it changes, and lets only one tab at a time edit it.
import { acquireLock } from "./locks.js";
import { liteUrl } from "./site.js";
import { reportErrors, showDialog, showStatus } from "./toolbar.js";

const SAVE_DELAY_MS = 200;

export async function connectEditor(context, storage) {
  const { model } = context;
  const saveContext = context.save.bind(context);
  const isNotebook = Boolean(model.cells);
  const takeSnapshot = () => {
    const cells = isNotebook ? model.toJSON().cells : [{ source: model.toString() }];
    return { cells: JSON.stringify(cells), sources: JSON.stringify(cells.map((cell) => cell.source)) };
  };
  let savedSnapshot = takeSnapshot();
  let releaseLock = null; // null while this tab may not save
  let saveTimeoutId = null;
  let saveQueue = Promise.resolve();

  function enqueueSave({ force = false } = {}) {
    const result = saveQueue.then(async () => {
      if (!releaseLock) return;
      const snapshot = takeSnapshot();
      // A notebook that is only read is not saved, so that the site's next edition replaces it.
      if (!force && snapshot.cells === savedSnapshot.cells) return void (model.dirty = false);
      await saveContext();
      savedSnapshot = snapshot;
      if (releaseLock) showStatus("Saved.");
    });
    saveQueue = result.catch(() => showStatus("Not saved: download it."));
    return result;
  }

  // Throttled, not debounced: a cell that keeps printing must not postpone the save.
  function scheduleSave() {
    saveTimeoutId ??= setTimeout(() => ((saveTimeoutId = null), enqueueSave()), SAVE_DELAY_MS);
  }

  async function backUpUnsavedEdits() {
    await saveQueue;
    const snapshot = takeSnapshot();
    if (snapshot.sources !== savedSnapshot.sources) {
      const file = isNotebook ? { format: "json", content: model.toJSON() } : { format: "text", content: model.toString() };
      await storage.saveBackup(context.path, file);
      savedSnapshot = snapshot;
    }
    model.dirty = false;
  }

  async function takeOver() {
    await backUpUnsavedEdits();
    const release = await acquireLock(context.path, { steal: true, onStolen: suspendEditing });
    await context.revert();
    savedSnapshot = takeSnapshot();
    model.dirty = false;
    releaseLock = release;
    showStatus("You are editing in this tab.");
  }

  async function suspendEditing() {
    releaseLock = null;
    showStatus("This tab is not saving.");
    reportErrors(backUpUnsavedEdits);
    const message = `Only one tab at a time can edit ${context.path}. Edit here to continue from its latest saved version; the other tab then stops editing.`;
    let choice;
    while (!choice) choice = await showDialog("Open in another tab", message, { list: "All notebooks", edit: "Edit here" });
    if (choice === "list") location.href = new URL("tree/index.html", liteUrl);
    else await reportErrors(takeOver);
  }

  async function lockCurrentPath() {
    releaseLock?.();
    releaseLock = await acquireLock(context.path, { onStolen: suspendEditing });
    if (!releaseLock) suspendEditing();
  }

  storage.setEditedContext(context);
  context.save = () => enqueueSave({ force: true }); // JupyterLab's own commands and autosave
  await lockCurrentPath();
  context.pathChanged.connect(lockCurrentPath);
  context.disposed.connect(() => (releaseLock?.(), (releaseLock = null))); // after "Save As"
  model.contentChanged.connect(scheduleSave);
  scheduleSave();

  return {
    context,
    /** Save the document, run `replaceFile`, and stop saving: the caller then leaves the page. */
    async close(replaceFile) {
      await enqueueSave();
      const release = releaseLock;
      releaseLock = null;
      try {
        await saveQueue;
        await replaceFile();
      } catch (error) {
        releaseLock = release;
        throw error;
      }
      model.dirty = false;
      release?.();
    },
  };
}
