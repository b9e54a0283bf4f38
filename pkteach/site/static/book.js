// Small fixes to the theme: for phones, keyboards, screen readers, search and print.
{
  const queryAll = (selector) => [...document.querySelectorAll(selector)];

  // An element that scrolls horizontally needs a hint, and must be focusable for keyboard scrolling.
  function markScrollableElements() {
    for (const element of queryAll("article :is(pre, .math, mjx-container, .output, .pk-columns, :has(> table))")) {
      const isScrollable = element.scrollWidth > element.clientWidth && /auto|scroll/.test(getComputedStyle(element).overflowX);
      if (isScrollable) element.tabIndex = 0;
      const updateScrollHint = () => element.classList.toggle("pk-more", isScrollable && element.scrollWidth - element.clientWidth - element.scrollLeft > 3);
      element.classList.toggle("pk-scrolls", isScrollable && element.scrollWidth - element.clientWidth > 3);
      element.onscroll = updateScrollHint;
      updateScrollHint();
    }
  }

  // A search result names a section, and the words in it that matched. Highlight those words.
  function highlightWords(root, words) {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    const textNodes = [];
    while (walker.nextNode()) textNodes.push(walker.currentNode);
    for (const textNode of textNodes) {
      if (textNode.parentElement.closest(".math, .cell_input, .output")) continue; // not in the search index
      const tokens = textNode.data.split(/([\p{L}\p{N}]+)/u);
      const createHighlight = (word) => Object.assign(document.createElement("span"), { className: "highlighted", textContent: word });
      const replacements = tokens.map((token) => (words.includes(token.toLowerCase()) ? createHighlight(token) : token));
      if (replacements.some((token) => token.nodeType)) textNode.replaceWith(...replacements);
    }
  }

  function revealFirstMatch(words) {
    const target = document.querySelector(":target");
    if (!target) return;
    highlightWords(target, words);
    if (target.matches("dt")) highlightWords(target.nextElementSibling, words);
    const match = document.querySelector("article .highlighted");
    if (!match) return;
    for (let details = match; (details = details.parentElement.closest("details")); ) details.open = true;
    match.closest(".toggle-hidden")?.querySelector("button.toggle-button").click();
    match.scrollIntoView({ block: "center", behavior: "instant" });
  }

  // These labels differ from the visible text, so voice control could not activate the elements.
  for (const control of document.querySelectorAll(".search-button-field, .cell summary")) control.removeAttribute("aria-label");

  addEventListener("load", async () => {
    for (const entry of queryAll(".citation-list > *")) entry.role = "listitem";
    await window.MathJax?.startup?.promise;
    new ResizeObserver(markScrollableElements).observe(document.body);
    await document.fonts.ready;
    const words = new URLSearchParams(location.search).get("match");
    if (words) revealFirstMatch(words.split(" "));
  });

  // On a phone the contents are a drawer, which would stay open over the section that was chosen.
  addEventListener("click", (event) => event.target.closest("a[href]")?.closest("dialog")?.close(), true);

  // sphinx-togglebutton handles a click on a title or its button, but on any other child of the title
  // it toggles the previously clicked box. A solution's title is also a link, which would scroll away.
  for (const link of queryAll(".dropdown > .admonition-title a")) link.replaceWith(...link.childNodes);
  addEventListener(
    "click",
    (event) => {
      const button = event.target.closest(".admonition-title")?.querySelector(".toggle-button");
      if (!button || event.target === button) return;
      event.stopPropagation();
      button.click();
    },
    true,
  );

  // Print in the light theme. The style sheet scales down each wide element by its width in ems.
  let screenTheme;
  addEventListener("beforeprint", () => {
    screenTheme ??= document.documentElement.dataset.theme;
    document.documentElement.dataset.theme = "light";
    for (const wideElement of queryAll("article :is(table, .pk-columns)")) {
      wideElement.classList.add("pk-measuring");
      wideElement.style.setProperty("--pk-ems", wideElement.offsetWidth / parseFloat(getComputedStyle(wideElement).fontSize) || 1);
      wideElement.classList.remove("pk-measuring");
    }
  });
  addEventListener("afterprint", () => {
    document.documentElement.dataset.theme = screenTheme;
    screenTheme = undefined;
  });
}
