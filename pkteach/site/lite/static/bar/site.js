// URLs and paths in the site's lite/ directory.
export const liteUrl = new URL("..", import.meta.url);
export const pageType = document.body.dataset.notebook ?? "tree"; // otherwise "notebooks" or "edit"
export const fetchRevalidated = (path) => fetch(new URL(path, liteUrl), { cache: "no-cache" });
export const isNotebookPath = (path) => /\.ipynb$/i.test(path);

/** Return the directory of `path` with its trailing slash, or "" at the root. */
export const getDirectoryPrefix = (path) => path.slice(0, path.lastIndexOf("/") + 1);

export function openNotebook(path) {
  location.href = new URL(`notebooks/index.html?path=${encodeURIComponent(path)}`, liteUrl);
}
