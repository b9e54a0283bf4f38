// The toolbar's elements and its modal dialog.
import { liteUrl } from "./site.js";

const toolbar = Object.assign(document.createElement("header"), { id: "pk-bar" });
toolbar.innerHTML = `
  <p>Your work is kept in this browser alone. Download it to hand it in, or to keep it safe.
    <span role="status"></span> <span class="pk-notice" aria-live="polite"></span></p>
  <nav aria-label="Your notebooks">
    <button name="download" hidden>Download</button>
    <button name="fresh" hidden>Fresh copy</button>
    <button name="open" hidden>Open a notebook file</button>
    <a href="${new URL("tree/index.html", liteUrl)}">All notebooks</a>
    <a href="${new URL("../chapters/learner-guide.html", liteUrl)}">Guide</a>
  </nav>
  <input type="file" aria-label="A notebook, its data files or a zip" multiple hidden>`;

export const fileInput = toolbar.querySelector("input");
export const showStatus = (text) => (toolbar.querySelector("[role=status]").textContent = text);

/** Show `text` until the next notice. Unlike a status, a save does not replace it. */
export const showNotice = (text) => (toolbar.querySelector(".pk-notice").textContent = text);

export function attachToolbar() {
  document.body.prepend(toolbar);
  new ResizeObserver(() => {
    document.body.style.setProperty("--pk-bar-height", `${toolbar.offsetHeight}px`);
    dispatchEvent(new Event("resize"));
  }).observe(toolbar);
}

/** Run `action`, and show the message of any error as the status. */
export async function reportErrors(action) {
  try {
    await action();
  } catch (error) {
    showStatus(`That failed: ${error.message}`);
  }
}

export function enableButton(name, action) {
  const button = toolbar.querySelector(`[name=${name}]`);
  button.onclick = () => reportErrors(action);
  button.hidden = false;
}

/**
 * Show a modal dialog with a button for each entry of `labels`.
 * Resolve to the key of the pressed button, or to "" after Escape.
 */
export function showDialog(title, message, labels) {
  const dialog = Object.assign(document.createElement("dialog"), { className: "pk-dialog", ariaLabel: title });
  // The heading takes the focus, so that a keystroke meant for a cell presses no button.
  dialog.innerHTML = `<h2 tabindex="-1" autofocus></h2><p></p><form method="dialog"></form>`;
  const [heading, paragraph, form] = dialog.children;
  heading.textContent = title;
  paragraph.textContent = message;
  for (const [value, textContent] of Object.entries(labels)) {
    form.append(Object.assign(document.createElement("button"), { value, textContent }));
  }
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => (dialog.remove(), resolve(dialog.returnValue))));
}
