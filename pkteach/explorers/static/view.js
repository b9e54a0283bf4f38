// Make an explorer's HTML interactive. This only passes messages; Python validates and computes.
//
// `host` is the notebook or the static page:
//   host.manager                the ipywidgets manager that holds the controls
//   host.requestFrame(request)  returns a promise of Python's reply; both are JSON
//   host.saveChanges(changes)   receives the non-default settings after a final frame is displayed
//
// Returns three functions, which draw:
//   applySettings(changes)    the current settings with these changes, which may come from a URL
//   restoreSettings(changes)  the widgets' values with these changes, which `saveChanges` received
//   redraw()                  the current settings again
export async function mountExplorer(root, host) {
  const controls = Object.values(JSON.parse(root.dataset.config).controls);
  const findElement = (name) => root.querySelector(`.pk-${name}`);
  const view = findElement("view");
  const defaults = Object.fromEntries(controls.map((control) => [control.name, control.default]));
  const isTurnBased = controls.some((control) => control.kind === "Guess");
  const accessors = {}; // for each control: get(), set(value) and, for some, accepts(value) and lock(locked)
  let settings = { ...defaults };
  let unvalidatedSettings = {}; // from a URL or a slider's readout, until Python replies
  let settingsVersion = 0; // incremented by each change, so that stale replies are discarded
  let isRequestInFlight = false;
  let isSettingControls = false; // true while this script, and not the reader, sets the controls
  let chart, drawnWidth;
  const answerNote = Object.assign(document.createElement("span"), { className: "pk-answer-note" });

  const measureWidth = () => Math.round(Math.max(280, Math.min(view.clientWidth, 760)));
  const listChangedSettings = (values) => Object.entries(values).filter(([name, value]) => `${value}` !== `${defaults[name]}`);
  const readControls = () => Object.fromEntries(controls.map(({ name }) => [name, accessors[name].get()]));

  function setControls(values) {
    isSettingControls = true;
    for (const [name, value] of Object.entries(values)) accessors[name].set(value);
    isSettingControls = false;
  }

  // In a game, each request needs the previous frame's score, so the buttons lock until it arrives.
  function setState(state) {
    root.dataset.state = state;
    const isWaiting = isTurnBased && state !== "ready" && state !== "done";
    for (const { name, kind, after } of controls) {
      if (kind === "Guess") accessors[name].lock(isWaiting || settings[name] !== null);
      if (after) accessors[name].lock(isWaiting || settings[after] === null);
    }
  }

  // Only one request is in flight. Changes made meanwhile are requested when it completes.
  async function updateSettings(newSettings) {
    settings = newSettings;
    settingsVersion += 1;
    setState("stale");
    findElement("error").textContent = "";
    view.setAttribute("aria-busy", "true");
    if (isRequestInFlight) return;
    isRequestInFlight = true;
    for (let renderedVersion; renderedVersion !== settingsVersion; ) await renderFrames((renderedVersion = settingsVersion));
    isRequestInFlight = false;
    view.setAttribute("aria-busy", "false");
  }

  async function renderFrames(requestVersion) {
    drawnWidth = measureWidth();
    try {
      for (let step = 0, isDraft = true; isDraft; step++) {
        const frame = JSON.parse(await host.requestFrame(JSON.stringify({ settings, width: drawnWidth, step })));
        if (requestVersion !== settingsVersion) return;
        if (frame.error) unvalidatedSettings = {}; // an empty error means that Python did not run
        if ("error" in frame) return showError(frame.error);
        const container = document.createElement("div");
        const newChart = await vegaEmbed(container, frame.spec, { actions: false, renderer: "svg" });
        if (requestVersion !== settingsVersion) return newChart.finalize();
        chart?.finalize();
        chart = newChart;
        showFrame(frame, container);
        isDraft = frame.draft;
      }
      host.saveChanges(listChangedSettings(settings));
    } catch (error) {
      console.error(error);
      if (requestVersion === settingsVersion) showError("This picture could not be made. Try other settings, or press Reset.");
    }
  }

  function showError(text) {
    setState("error");
    findElement("error").textContent = text;
  }

  function showFrame(frame, container) {
    view.replaceChildren(container);
    view.setAttribute("aria-label", frame.text);
    findElement("text").textContent = frame.text.replaceAll(" ± ", "\u00a0±\u00a0");
    findElement("code").hidden = !frame.code;
    findElement("code").querySelector("pre").textContent = frame.code;
    // The controls take the values as Python parsed them, except that text fields stay as typed.
    for (const { name, kind } of controls)
      if (kind !== "Times" && kind !== "Number") settings[name] = frame.values[name];
    unvalidatedSettings = {};
    setControls(settings);
    for (const { name, kind } of controls) if (kind === "Memory") accessors[name].set(frame.memory);
    setState(frame.draft ? "draft" : "done");
  }

  // A preset's answer stays above the chart until Reset or another preset, since it may ask for changes.
  function showAnswer(guide) {
    const copies = [...(guide?.querySelectorAll(".pk-question-text, .pk-answer-text") ?? [])];
    findElement("answer").replaceChildren(...copies.map((node) => node.cloneNode(true)));
    if (guide) findElement("answer").scrollIntoView({ block: "nearest" });
    answerNote.remove();
    answerNote.textContent = guide ? `This answer is for “${guide.querySelector("button").textContent}”. You have since changed the settings.` : "";
  }

  // Draw the controls' values, with the settings that Python has not yet accepted or rejected.
  function requestCurrentSettings() {
    if (answerNote.textContent && !answerNote.isConnected) findElement("answer").append(answerNote);
    updateSettings({ ...readControls(), ...unvalidatedSettings });
  }

  function handleChange(name) {
    if (isSettingControls) return;
    delete unvalidatedSettings[name];
    requestCurrentSettings();
  }

  // Each control displays its new value at once if it can, since Python may still be loading.
  function applySettings(changes) {
    setControls(Object.fromEntries(Object.entries(changes).filter(([name, value]) => accessors[name]?.accepts?.(value))));
    Object.assign(unvalidatedSettings, changes);
    requestCurrentSettings();
  }

  // The HTML holds the chart for the defaults, if the kernel could draw one.
  function restoreSettings(changes) {
    setControls(changes);
    if (listChangedSettings(readControls()).length || !view.querySelector("svg")) requestCurrentSettings();
  }

  await Promise.all(
    controls.map(async (control) => {
      const slot = root.querySelector(`[data-name="${control.name}"] .pk-slot`);
      const connect = { Memory: createValueStore, Guess: connectGuess, Counter: connectCounter, Slider: connectSlider }[control.kind];
      const context = { manager: host.manager, onChange: () => handleChange(control.name), applySettings };
      accessors[control.name] = await (connect ?? connectField)(control, slot, context);
    }),
  );
  for (const button of root.querySelectorAll(".pk-preset, .pk-reset")) {
    button.onclick = () => {
      const preset = { ...defaults, ...JSON.parse(button.dataset.settings ?? "{}") };
      unvalidatedSettings = {};
      setControls(preset);
      updateSettings(preset);
      showAnswer(button.closest(".pk-guides > li"));
    };
    button.disabled = false;
  }
  const redraw = () => updateSettings(settings);
  new ResizeObserver(() => {
    if (view.clientWidth && Math.abs(measureWidth() - drawnWidth) > 40) redraw();
  }).observe(view);
  setState("ready");
  return { applySettings, restoreSettings, redraw };
}

// Store the value of a control that has no widget.
function createValueStore(control) {
  let value = control.default;
  return { get: () => value, set: (newValue) => (value = newValue) };
}

// A locked button is not `disabled`, which would remove its keyboard focus.
function bindLockableButtons(buttons, onPress) {
  for (const button of buttons) {
    button.disabled = false;
    button.onclick = () => button.getAttribute("aria-disabled") === "true" || onPress(button);
  }
  return (isLocked) => buttons.forEach((button) => button.setAttribute("aria-disabled", isLocked));
}

function connectGuess(control, slot, { onChange }) {
  const guess = createValueStore(control);
  const buttons = [...slot.querySelectorAll("button")];
  const set = (key) => {
    guess.set(key);
    for (const button of buttons) button.setAttribute("aria-pressed", button.value === key);
  };
  const lock = bindLockableButtons(buttons, (button) => {
    set(button.value);
    onChange();
  });
  return { get: guess.get, set, lock, accepts: (key) => key === null };
}

function connectCounter(control, slot, { applySettings }) {
  const counter = createValueStore(control);
  const lock = bindLockableButtons([slot.querySelector("button")], () =>
    applySettings({ [control.name]: counter.get() + 1, ...(control.after && { [control.after]: null }) }),
  );
  return { get: counter.get, set: (value) => counter.set(Number(value)), lock, accepts: (value) => /^\d{1,6}$/.test(value) };
}

// Render a control's widget in its slot. Return the model, and a function that sets one trait.
async function mountWidget(control, slot, manager) {
  const model = await manager.get_model(control.id);
  const widget = await manager.create_view(model);
  slot.replaceChildren(widget.el);
  widget.trigger("displayed");
  setAriaLabels(control, slot, widget.cid);
  // ipywidgets recreates its radio buttons when a preset selects one.
  if (control.kind === "Pick") model.on("change", () => setAriaLabels(control, slot, widget.cid));
  const setTrait = (trait, value) => {
    model.set(trait, value);
    model.save_changes();
  };
  return { model, setTrait };
}

// Connect a text field, a dropdown or radio buttons.
async function connectField(control, slot, { manager, onChange }) {
  const { model, setTrait } = await mountWidget(control, slot, manager);
  const keys = control.options && Object.keys(control.options);
  model.on(keys ? "change:index" : "change:value", onChange);
  if (!keys) return { get: () => model.get("value"), set: (text) => setTrait("value", `${text}`), accepts: () => true };
  return { get: () => keys[model.get("index")], set: (key) => setTrait("index", keys.indexOf(key)), accepts: (key) => keys.includes(key) };
}

// The widget holds an index into `stops`. A typed value is kept exactly, with the handle at the nearest stop.
async function connectSlider(control, slot, { manager, onChange, applySettings }) {
  const { name, stops, low, high } = control;
  const { model, setTrait } = await mountWidget(control, slot, manager);
  const readout = replaceReadout(slot, (text) => {
    renderValue(); // the slider moves only if the text is a valid number
    applySettings({ [name]: text });
  });
  let value = stops[model.get("value")];

  function renderValue() {
    if (!readout.dataset.isEdited) readout.textContent = value;
    const ariaValues = { valuemin: low, valuemax: high, valuenow: value, valuetext: value };
    for (const [key, number] of Object.entries(ariaValues)) slot.querySelector("[role=slider]")?.setAttribute(`aria-${key}`, number);
  }

  function set(newValue) {
    const distances = stops.map((stop) => Math.abs(stop - newValue));
    setTrait("value", distances.indexOf(Math.min(...distances)));
    value = Number(newValue);
    renderValue();
  }

  model.on("change:value", () => {
    value = stops[model.get("value")];
    onChange();
  });
  model.on("change", renderValue); // after the widget's own listener, which writes the index
  renderValue();
  const accepts = (text) => /^\d*\.?\d+$/.test(text) && low <= Number(text) && Number(text) <= high && (!control.is_integer || Number.isInteger(Number(text)));
  return { get: () => value, set, accepts };
}

function setAriaLabels(control, slot, id) {
  const label = [control.group, control.label].filter(Boolean).join(": ");
  slot.querySelector("[role=slider], select, input[type=text]")?.setAttribute("aria-label", label);
  const radios = slot.querySelector(".widget-radio-box");
  radios?.setAttribute("role", "radiogroup");
  radios?.setAttribute("aria-label", label);
  radios?.querySelectorAll("input").forEach((radio) => (radio.name = id));
  const readout = slot.querySelector(".widget-readout");
  readout?.setAttribute("role", "textbox");
  readout?.setAttribute("aria-label", `${label}, as a number`);
}

// ipywidgets would display the index, and clip or round typed text. Return a copy that it does not control.
function replaceReadout(slot, onInput) {
  const original = slot.querySelector(".widget-readout");
  const readout = original.cloneNode();
  original.replaceWith(readout);
  const commitInput = (event) => {
    if (event.target !== readout || (event.type === "keydown" && event.key !== "Enter")) return;
    event.preventDefault();
    event.stopPropagation();
    if (!readout.dataset.isEdited) return;
    delete readout.dataset.isEdited;
    onInput(readout.textContent);
  };
  readout.addEventListener("beforeinput", () => (readout.dataset.isEdited = true));
  for (const type of ["keydown", "blur", "focusout"]) slot.addEventListener(type, commitInput, true);
  return readout;
}
