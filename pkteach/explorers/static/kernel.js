// The notebook as a host for view.js, which precedes this file in the widget's module.
const KERNEL_DISCONNECTED_REPLY = JSON.stringify({
  error: "The kernel that made this explorer has restarted or stopped. Run this cell again, after the cell that imports pkteach.",
});

export default {
  async render({ model, el }) {
    const pendingRequests = new Map();
    const layout = model.get("layout"); // anywidget hides its own `comm_live`, but not this one's
    model.on("msg:custom", ({ id, reply, traceback }) => {
      if (traceback) pendingRequests.get(id)?.reject(new Error(traceback));
      else pendingRequests.get(id)?.resolve(reply);
      pendingRequests.delete(id);
    });
    model.on("comm_live_update", () => pendingRequests.forEach(({ resolve }) => resolve(KERNEL_DISCONNECTED_REPLY)));
    const requestFrame = (request) =>
      new Promise((resolve, reject) => {
        if (!layout.comm_live) return resolve(KERNEL_DISCONNECTED_REPLY);
        const id = Math.random(); // one widget can have several views
        pendingRequests.set(id, { resolve, reject });
        try {
          model.send({ id, request });
        } catch {
          resolve(KERNEL_DISCONNECTED_REPLY); // the kernel was shut down, which does not notify the widgets
        }
      });
    // The kernel persists across page reloads, so store the seed and the score there.
    const saveChanges = (changes) => {
      model.set("changes", Object.fromEntries(changes));
      model.save_changes();
    };
    el.dataset.lmSuppressShortcuts = "true"; // or JupyterLab takes Enter and the arrow keys
    el.innerHTML = model.get("html");
    const { restoreSettings } = await mountExplorer(el.firstElementChild, { manager: model.widget_manager, requestFrame, saveChanges });
    restoreSettings(model.get("changes"));
  },
};
