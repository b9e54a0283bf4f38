// Parse an answer with the notations that Python lists, and show the first matching reply.
for (const form of document.querySelectorAll("form.pk-question")) {
  const notations = JSON.parse(form.closest("[data-notations]")?.dataset.notations ?? "[]");

  const parseDecimals = (text) =>
    notations.flatMap((notation) => {
      const match = text.trim().match(notation);
      if (!match) return [];
      const [, minus, integerPart, fraction, exponentMinus, exponent] = match.map((part) => part ?? "");
      const digits = `0${integerPart.replace(/\D/g, "")}.${fraction}`;
      return Number(`${minus && "-"}${digits}e${exponentMinus && "-"}0${exponent}`);
    });

  const parseCandidateValues = (text) => {
    const percentage = text.match(/^([^%]*?)(?:%|per ?cent)\s*$/i);
    if (!percentage) return parseFraction(text);
    const divisors = JSON.parse(form.elements.answer.dataset.percentDivisors);
    return parseFraction(percentage[1]).flatMap((value) => divisors.map((divisor) => value / divisor));
  };

  const parseFraction = (text) => {
    const [numerator, ...denominatorParts] = text.split("/");
    const divisors = denominatorParts.length ? parseDecimals(denominatorParts.join("/")) : [1];
    return parseDecimals(numerator).flatMap((a) => divisors.map((b) => a / b)).filter(Number.isFinite);
  };

  const hideReplies = () => form.querySelectorAll("[role=status] > p").forEach((p) => (p.hidden = true));

  const checkAnswer = (event) => {
    event.preventDefault();
    hideReplies();
    const values = parseCandidateValues(form.elements.answer.value);
    for (const reply of form.querySelectorAll("[data-low]")) {
      const value = values.find((x) => Number(reply.dataset.low) <= x && x <= Number(reply.dataset.high));
      if (value === undefined) continue;
      reply.hidden = false;
      if (values.length > 1) {
        const ambiguityNote = form.querySelector("[data-case=ambiguous]");
        ambiguityNote.querySelector("b").textContent = value;
        ambiguityNote.hidden = false;
      }
      return;
    }
    form.querySelector("[data-case=unread]").hidden = false;
  };

  form.oninput = hideReplies;
  form.onsubmit = checkAnswer;
  // JupyterLab would take Enter as a command, unless the element opts out of its shortcuts.
  form.dataset.lmSuppressShortcuts = "true";
  form.onkeydown = (event) => {
    if (event.key === "Enter" && event.target.name === "answer") checkAnswer(event);
  };
}
