// The page's one Python worker: start it, report its progress, and terminate it on failure.
const DOWNLOAD_TIMEOUT_MS = 10_000; // since the last byte was received
const START_TIMEOUT_MS = 60_000; // a slow phone takes a while to compile Python
const FAILURE_MESSAGES = {
  download: "Python did not download. Check your connection.",
  start: "Python could not start in this browser. Try another, or download this page as a notebook.",
  compute: "Python stopped while it was making this picture. Try again, or try other settings.",
};
const EMPTY_ERROR_REPLY = JSON.stringify({ error: "" }); // the status line gives the cause

// `reportStatus({text, progress, canRetry})` receives a message, the fraction downloaded, and whether
// to offer a retry.
export function createPythonRuntime(reportStatus) {
  const pendingRequests = []; // not yet answered, oldest first
  let worker, isReady, timeoutId;

  function reportProgress(text, progress, timeoutMs, timeoutMessage) {
    reportStatus({ text, progress });
    clearTimeout(timeoutId);
    // The worker keeps running after the timeout, since a slow connection may recover.
    timeoutId = setTimeout(() => reportStatus({ text: timeoutMessage, progress, canRetry: true }), timeoutMs);
  }

  function reportDownloadProgress(received, total) {
    const formatMegabytes = (bytes) => (bytes / 1e6).toFixed(1);
    const amount = total ? `${formatMegabytes(received)} of ${formatMegabytes(total)} MB` : "0.0 MB";
    const timeoutMessage = `The download is stuck at ${amount}. Check your connection.`;
    reportProgress(`Loading Python: ${amount}`, total ? received / total : 0, DOWNLOAD_TIMEOUT_MS, timeoutMessage);
  }

  function stopWorker() {
    clearTimeout(timeoutId);
    worker?.terminate();
    worker = undefined;
    isReady = false;
  }

  function handleFailure(kind, detail) {
    console.error(detail);
    stopWorker();
    reportStatus({ text: FAILURE_MESSAGES[kind], canRetry: true });
    for (const { resolve } of pendingRequests.splice(0)) resolve(EMPTY_ERROR_REPLY);
  }

  function start() {
    if (worker) return;
    reportDownloadProgress(0);
    const newWorker = (worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" }));
    let vegaImport;
    newWorker.onerror = (event) => newWorker === worker && handleFailure(event.message ? "start" : "download", event.message ?? "worker.js");
    newWorker.onmessage = async ({ data }) => {
      if (newWorker !== worker) return;
      if (data.reply) pendingRequests.shift().resolve(data.reply);
      else if (data.failure) handleFailure(data.failure, data.detail);
      else if (data.total) reportDownloadProgress(data.received, data.total);
      else if (data.vega) {
        reportProgress("Starting Python…", 1, START_TIMEOUT_MS, "Python is taking unusually long to start.");
        if (!window.vegaEmbed) vegaImport = import(URL.createObjectURL(data.vega)).catch((error) => handleFailure("start", error));
      } else {
        await vegaImport;
        if (newWorker !== worker) return;
        clearTimeout(timeoutId);
        isReady = true;
        reportStatus({ text: "" });
        for (const { message } of pendingRequests) worker.postMessage(message);
      }
    };
  }

  function requestFrame(name, request) {
    return new Promise((resolve) => {
      const message = { name, request };
      pendingRequests.push({ message, resolve });
      if (isReady) worker.postMessage(message);
      else start();
    });
  }

  function restart() {
    stopWorker();
    start();
  }

  return { start, restart, requestFrame };
}
