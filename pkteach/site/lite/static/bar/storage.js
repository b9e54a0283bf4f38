// Wraps JupyterLite's contents manager, so that a stored version is copied to a backup before a
// save, upload, rename or revert replaces it. Only the version that this tab is editing has none.
import { acquireLock } from "./locks.js";
import { getDirectoryPrefix, isNotebookPath, pageType } from "./site.js";
import { showNotice } from "./toolbar.js";

export function guardStorage(contents) {
  const [save, rename, remove, restoreCheckpoint] = ["save", "rename", "delete", "restoreCheckpoint"].map((name) =>
    contents[name].bind(contents),
  );
  let editedContext;
  let lastSavedTimestamp;
  let writeQueue = Promise.resolve();

  function enqueueWrite(write) {
    const result = writeQueue.then(write);
    writeQueue = result.catch(() => {}); // the caller handles the error
    return result;
  }

  /** Resolve to the contents model of `path`, or to null if there is no such file. */
  async function findFile(path, options = { content: false }) {
    try {
      return await contents.get(path, options);
    } catch (error) {
      if (error.response?.status === 404) return null;
      throw error;
    }
  }

  /** Call `writeBackup` with an unused path beside `path`, and tell the reader that path. */
  async function createBackup(path, writeBackup) {
    const timestamp = new Date().toLocaleString("sv").replaceAll(":", "."); // Swedish gives ISO dates
    for (let count = 1; ; count++) {
      const suffix = ` (until ${timestamp}${count > 1 ? `, ${count}` : ""})`;
      const backupPath = path.replace(/(\.[^./]+)?$/, `${suffix}$1`);
      if (await findFile(backupPath)) continue;
      await writeBackup(backupPath);
      return showNotice(`Another version is kept as “${backupPath}”.`);
    }
  }

  /** Back up the stored file at `path` unless it equals `newContent`, and end other tabs' editing. */
  async function prepareOverwrite(path, newContent) {
    const file = await findFile(path);
    if (!file?.mimetype || file.type === "directory") return; // the site's own files have no mimetype
    const storedFile = await findFile(path, { content: true });
    if (JSON.stringify(storedFile.content) === JSON.stringify(newContent)) return;
    if (storedFile.content?.cells?.length === 0) return; // a new notebook, before its first save
    if (path !== editedContext?.path) (await acquireLock(path, { steal: true }))();
    // A copy emits no "save" event, which "Save As" would take for its own.
    const copy = await contents.copy(path, getDirectoryPrefix(path).slice(0, -1));
    await createBackup(path, (backupPath) => rename(copy.path, backupPath));
  }

  // The kernel's file operations also come here, and a program may rewrite its own output files.
  const isGuarded = (path) => pageType !== "notebooks" || isNotebookPath(path);

  async function isEditedVersion(path) {
    if (path !== editedContext?.path) return false;
    return [lastSavedTimestamp, editedContext.contentsModel.last_modified].includes((await findFile(path))?.last_modified);
  }

  contents.save = (path, options = {}) =>
    enqueueWrite(async () => {
      const isFirstChunk = (options.chunk ?? 1) === 1;
      if (isGuarded(path) && isFirstChunk && !(await isEditedVersion(path))) await prepareOverwrite(path, options.content);
      const savedFile = await save(path, options);
      if (path === editedContext?.path) lastSavedTimestamp = savedFile.last_modified;
      return savedFile;
    });
  contents.rename = (path, newPath) =>
    enqueueWrite(async () => {
      const target = await findFile(newPath);
      if (path === newPath) return target; // JupyterLite would delete the file
      if (isGuarded(newPath) && target?.type === "directory") throw new Error(`The directory ${newPath} already exists.`);
      if (isGuarded(newPath)) await prepareOverwrite(newPath);
      return rename(path, newPath);
    });
  contents.restoreCheckpoint = (path, checkpointId) =>
    enqueueWrite(async () => {
      await prepareOverwrite(path);
      return restoreCheckpoint(path, checkpointId);
    });
  // "Save As" deletes its target first. In the file list, a deletion is what the reader asked for.
  contents.delete = (path) =>
    enqueueWrite(async () => {
      if (pageType !== "tree" && isGuarded(path)) await prepareOverwrite(path);
      return remove(path);
    });

  async function createParentDirectories(path) {
    for (const { index } of path.matchAll("/")) {
      const directory = path.slice(0, index);
      if (!(await findFile(directory))) await save(directory, { type: "directory", format: "json" });
    }
  }

  return {
    findFile,
    deleteFile: contents.delete,
    saveBackup: (path, file) => enqueueWrite(() => createBackup(path, (backupPath) => save(backupPath, file))),
    /** Store `file` at `path`, with a backup of any different version there. */
    writeFile: (path, file) =>
      enqueueWrite(async () => {
        await createParentDirectories(path);
        await prepareOverwrite(path, file.content);
        await save(path, file);
      }),
    /** Register the document `context` as the one that this tab edits. */
    setEditedContext(context) {
      editedContext = context;
      context.lastModifiedCheckMargin = Infinity; // the backup replaces the "File Changed" dialog
    },
  };
}
