// The kernel's start-up status, and the Stop button.
import { fetchRevalidated } from "./site.js";
import { showDialog, showStatus } from "./toolbar.js";

const SLOW_START_MS = 60_000;

// After a new edition of the site, the cache may hold a lock file and a wheel that do not match.
export async function refreshPackageCache() {
  const { packages } = await (await fetchRevalidated("packages/pyodide-lock.json")).json();
  for (const name of ["pkteach", "numpy"]) (await fetchRevalidated(`packages/${packages[name].file_name}`)).blob();
}

function showStartStatus(session) {
  showStatus("Starting Python…");
  const slowStartTimeoutId = setTimeout(() => showStatus("Python is slow to start. If nothing happens, check your connection and reload."), SLOW_START_MS);
  const handleStatusChange = (_, status) => {
    if (status !== "idle") return;
    session.statusChanged.disconnect(handleStatusChange);
    clearTimeout(slowStartTimeoutId);
    showStatus("Python is ready.");
  };
  session.statusChanged.connect(handleStatusChange);
}

// JupyterLite's interrupt cancels only the queued cells. Terminating the worker stops the running one.
async function offerRestart(session) {
  if (session.session.kernel.status === "idle") return showStatus("No cell is running.");
  const message = "In the browser, a running cell can be stopped only by restarting Python. Your code and answers are kept, but variables are lost, so run the notebook from the top afterwards.";
  if ((await showDialog("Stop the running cell?", message, { wait: "Keep running", restart: "Restart Python" })) !== "restart") return;
  const restart = session.restartKernel();
  showStartStatus(session);
  await restart;
}

export function connectKernel(session) {
  // The Stop button, the Kernel menu and the keyboard shortcut all call `interrupt`.
  const overrideInterrupt = () => {
    if (session.session?.kernel) session.session.kernel.interrupt = () => offerRestart(session);
  };
  overrideInterrupt();
  session.kernelChanged.connect(overrideInterrupt);
  showStartStatus(session);
}
