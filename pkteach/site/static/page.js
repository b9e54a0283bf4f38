// The static page as a host for its explorers: their controls, their URL and their status line.
// Not a module, so that it still runs, and reports the problem, on a page opened from a file.
{
  const scriptUrl = document.currentScript.src;
  const importModule = (path) => import(new URL(path, scriptUrl));
  const explorerRoots = [...document.querySelectorAll(".pk-explorer")];

  function showStatus({ text, progress, canRetry = false }, targetRoots = explorerRoots) {
    for (const root of targetRoots) {
      const status = root.querySelector(".pk-status");
      const statusLine = status.querySelector("[role=status]");
      if (statusLine.textContent !== text) statusLine.textContent = text;
      statusLine.setAttribute("aria-busy", progress < 1 && !canRetry); // or a screen reader reads out each count
      status.classList.toggle("pk-trouble", canRetry);
      Object.assign(status.querySelector("progress"), { hidden: progress === undefined, value: progress ?? 0 });
    }
  }

  // Load ipywidgets' base and controls, which are two AMD modules.
  async function loadWidgetModules() {
    const modules = { module: { uri: scriptUrl } };
    const define = (name, dependencies, factory) => (modules[name] = factory(...dependencies.map((dependency) => modules[dependency])));
    (await importModule("vendor/widgets/embed-amd.js")).default(define);
    return modules;
  }

  // The minimal manager that the controls need. The stock one would double the download size.
  function createWidgetManager(modules, states) {
    const models = {};
    const buildModel = async (model_id) => {
      const { model_module, model_name, state } = states[model_id];
      const Model = modules[model_module][model_name];
      const attributes = await Model._deserialize_state(state, manager);
      return new Model(attributes, { model_id, widget_manager: manager });
    };
    const manager = {
      callbacks: () => ({}),
      get_model: (id) => (models[id] ??= buildModel(id)),
      async create_view(model, options) {
        const View = modules[model.get("_view_module")][model.get("_view_name")];
        const view = new View({ model, options });
        await view.render();
        return view;
      },
    };
    return manager;
  }

  // Mount one explorer. Return a function that redraws it if its last request failed.
  async function startExplorer(root, modules, mountExplorer, runtime) {
    const { name, state } = JSON.parse(root.dataset.config);
    let sharePath = `${location.pathname}#${root.id}`;
    const { applySettings, redraw } = await mountExplorer(root, {
      manager: createWidgetManager(modules, state),
      requestFrame: (request) => runtime.requestFrame(name, request),
      saveChanges(changes) {
        const query = changes.length ? `?${new URLSearchParams([["explorer", name], ...changes])}` : "";
        history.replaceState(null, "", (sharePath = `${location.pathname}${query}#${root.id}`));
        shareButton.textContent = "Copy link";
      },
    });
    const shareButton = root.querySelector(".pk-share");
    shareButton.hidden = !navigator.clipboard;
    shareButton.onclick = () =>
      navigator.clipboard.writeText(new URL(sharePath, location).href).then(
        () => (shareButton.textContent = "Copied"),
        () => showStatus({ text: "Copy the link from the address bar." }, [root]),
      );
    // Python starts when the reader first hovers over or focuses an explorer.
    const listenerController = new AbortController();
    for (const type of ["pointerenter", "focusin"])
      root.addEventListener(type, () => (listenerController.abort(), runtime.start()), { signal: listenerController.signal });
    const { explorer, ...urlSettings } = Object.fromEntries(new URLSearchParams(location.search));
    // Mail and social sites add tracking parameters.
    for (const key in urlSettings) if (/^utm_|clid$/.test(key)) delete urlSettings[key];
    if (explorer === name) {
      sharePath = `${location.pathname}${location.search}#${root.id}`;
      applySettings(urlSettings);
    }
    return () => root.dataset.state === "error" && redraw();
  }

  // "Try again" is hidden once pressed, so the status line beside it takes the focus.
  function focusStatus(root) {
    const status = root.querySelector(".pk-status");
    status.tabIndex = -1;
    status.focus({ preventScroll: true });
  }

  function setRetryHandler(retry) {
    for (const root of explorerRoots)
      root.querySelector(".pk-retry").onclick = () => {
        retry(root);
        focusStatus(root);
      };
  }

  // A browser does not refetch a module that failed to load, so the retry is a reload.
  function reloadPage(root) {
    history.replaceState(null, "", `#${root.id}`);
    location.reload();
  }

  addEventListener("load", async () => {
    if (location.protocol === "file:")
      return showStatus({ text: "The controls cannot work: this page was opened as a file, not from a web server." });
    setRetryHandler(reloadPage);
    const targetRoot = explorerRoots.find((root) => location.hash === `#${root.id}`);
    if (targetRoot && performance.getEntriesByType("navigation")[0].type === "reload") focusStatus(targetRoot);
    const showLoadFailure = () => showStatus({ text: "The controls did not load. Check your connection.", canRetry: true });
    const timeoutId = setTimeout(showLoadFailure, 20_000);
    try {
      const [modules, { mountExplorer }, { createPythonRuntime }] = await Promise.all([loadWidgetModules(), importModule("view.js"), importModule("runtime.js")]);
      showStatus({ text: "" });
      const runtime = createPythonRuntime(showStatus);
      const retryCallbacks = await Promise.all(explorerRoots.map((root) => startExplorer(root, modules, mountExplorer, runtime)));
      setRetryHandler(() => {
        runtime.restart();
        for (const retry of retryCallbacks) retry();
      });
    } catch (error) {
      console.error(error);
      showLoadFailure();
    } finally {
      clearTimeout(timeoutId);
    }
  });
}
