// Converts the files that the reader chose, and the members of any zip, to contents models.
import { getDirectoryPrefix, isNotebookPath } from "./site.js";

const MAX_MEGABYTES = 100;
const MAX_FILE_COUNT = 1000;

function validateSizes(sizes) {
  if (sizes.length > MAX_FILE_COUNT) throw new Error(`there are more than ${MAX_FILE_COUNT} files.`);
  if (sizes.reduce((sum, size) => sum + size, 0) > MAX_MEGABYTES * 1e6) throw new Error(`the files are larger than ${MAX_MEGABYTES} MB in total.`);
}

/** List a zip's members, with paths relative to the innermost directory that holds all of them and a notebook. */
async function listZipMembers(file) {
  const { BlobReader, BlobWriter, ZipReader } = await import("../zip/index-native.min.js");
  const rejectZip = (error) => Promise.reject(new Error(`${file.name} cannot be unpacked: ${error.message}.`));
  const entries = await new ZipReader(new BlobReader(file), { checkCrc32: true, useWebWorkers: false }).getEntries().catch(rejectZip);
  const members = entries
    .filter((entry) => !entry.directory)
    .map((entry) => ({
      path: entry.filename.replaceAll("\\", "/").replace(/^(\.\/)+/, ""),
      size: entry.uncompressedSize,
      readBlob: () => entry.getData(new BlobWriter()).catch(rejectZip),
    }))
    .filter(({ path }) => !/(^|\/)(\.|__MACOSX\/|__pycache__\/)/.test(path));
  if (!members.length) throw new Error(`${file.name} holds no files.`);
  let prefix = getDirectoryPrefix(members.find(({ path }) => isNotebookPath(path))?.path ?? "");
  while (!members.every(({ path }) => path.startsWith(prefix))) prefix = getDirectoryPrefix(prefix.slice(0, -1));
  return members.map((member) => ({ ...member, path: member.path.slice(prefix.length) }));
}

async function readNotebook(path, blob) {
  const content = await blob.text().then(JSON.parse).catch(() => null);
  if (!Array.isArray(content?.cells) || !content.cells.every((cell) => cell?.cell_type)) throw new Error(`${path} is not a Jupyter notebook.`);
  content.metadata ??= {};
  for (const cell of content.cells) delete cell.metadata?.trusted; // or its outputs could run scripts
  return { path: path.replace(/["%#?:\\]/g, "_"), type: "notebook", format: "json", content };
}

// Base64 keeps every byte, whatever the file's encoding.
async function readDataFile(path, blob) {
  const dataUrl = await new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: () => reject(reader.error) });
    reader.readAsDataURL(blob);
  });
  return { path, type: "file", format: "base64", content: dataUrl.split(",")[1] ?? "" };
}

/** Read every file before any is stored, so that an invalid one changes nothing. */
export async function readChosenFiles(files) {
  const listMembers = (file) => (/\.zip$/i.test(file.name) ? listZipMembers(file) : { path: file.name, size: file.size, readBlob: () => file });
  const members = (await Promise.all(files.map(listMembers))).flat();
  validateSizes(members.map(({ size }) => size));
  return Promise.all(
    members.map(async ({ path, readBlob }) => {
      const notebookPath = path.replace(/\.ipynb[^/]*$/i, ".ipynb"); // a browser may append .txt or .json
      return isNotebookPath(notebookPath) ? readNotebook(notebookPath, await readBlob()) : readDataFile(path, await readBlob());
    }),
  );
}
