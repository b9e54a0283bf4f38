// "Open a notebook file": stores a notebook, its data files or a zip of them, and opens the notebook.
import { readChosenFiles } from "./chosen-files.js";
import { storeOriginal } from "./fresh-copy.js";
import { getDirectoryPrefix, openNotebook } from "./site.js";
import { enableButton, fileInput, reportErrors, showDialog, showStatus } from "./toolbar.js";

const MAX_LISTED_PATHS = 5;

function formatPaths(files) {
  const paths = files.slice(0, MAX_LISTED_PATHS).map(({ path }) => path);
  if (files.length > MAX_LISTED_PATHS) paths.push(`${files.length - MAX_LISTED_PATHS} more`);
  return new Intl.ListFormat("en-GB").format(paths);
}

// On the file list, JupyterLite keeps the displayed directory in the URL.
function getCurrentDirectoryPrefix(editor) {
  if (editor) return getDirectoryPrefix(editor.context.path);
  const directory = new URLSearchParams(location.search).get("path");
  return directory ? `${directory}/` : "";
}

// A notebook returns to where it is already stored. A new one with data files gets its own
// directory, because two assignments may each have a data.csv.
async function chooseDirectoryPrefix(storage, notebookPath, hasDataFiles) {
  const ownPrefix = notebookPath.split("/").pop().replace(/\.ipynb$/, "/");
  for (const prefix of ["", ownPrefix]) if (await storage.findFile(prefix + notebookPath)) return prefix;
  return hasDataFiles ? ownPrefix : "";
}

async function importFiles(storage, editor, chosenFiles) {
  const files = await readChosenFiles(chosenFiles);
  const notebook = files.find(({ type }) => type === "notebook");
  const prefix = notebook ? await chooseDirectoryPrefix(storage, notebook.path, files.length > 1) : getCurrentDirectoryPrefix(editor);
  const conflicts = [];
  for (const file of files) {
    file.path = prefix + file.path;
    const storedFile = await storage.findFile(file.path, { content: true });
    if (storedFile?.type === "directory") throw new Error(`${file.path} is the name of a directory.`);
    if (storedFile && storedFile.content !== file.content) conflicts.push(file);
  }
  let newFiles = files;
  if (conflicts.length) {
    const message = `This browser already has ${formatPaths(conflicts)}. Whatever you replace will be kept under another name.`;
    const choice = await showDialog("Replace your earlier work?", message, { cancel: "Cancel", keep: "Keep earlier work", replace: "Replace" });
    if (choice === "keep") newFiles = files.filter((file) => !conflicts.includes(file));
    else if (choice !== "replace") return;
  }
  async function writeFiles() {
    for (const file of newFiles) {
      if (file.type === "notebook") await storeOriginal(storage, file.content);
      await storage.writeFile(file.path, file);
    }
  }
  await (editor && notebook ? editor.close(writeFiles) : writeFiles());
  if (notebook) openNotebook(notebook.path);
  else showStatus(newFiles.length ? `Added ${formatPaths(newFiles)}.` : "No file was added.");
}

export function enableImport(storage, editor) {
  fileInput.onchange = () => {
    const chosenFiles = [...fileInput.files];
    fileInput.value = ""; // or choosing the same file again would fire no event
    if (chosenFiles.length) reportErrors(() => importFiles(storage, editor, chosenFiles));
  };
  enableButton("open", () => fileInput.click());
}
