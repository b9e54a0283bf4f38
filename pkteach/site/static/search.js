// The search page: pages in order of relevance, each with its best sections and an excerpt of each.
// `Stemmer` and `stopwords` come from Sphinx's language_data.js.
import MiniSearch from "./vendor/minisearch/index.js";

const MAX_SECTIONS_PER_PAGE = 3;
const EXCERPT_WORD_COUNT = 36;
// A Greek letter is a word of its own, with its exponent or subscript.
const WORD_PATTERN = /\p{sc=Greek}[²₀-₉]*|[[\p{L}\p{N}]--\p{sc=Greek}]+/gv;
const GREEK_NAMES = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho sigma sigma tau upsilon phi chi psi omega".split(" ");
const stemmer = new Stemmer();

// Return a word's index terms. A symbol is indexed by its name, so "sigma" and "sigma2" both find σ².
function listTerms(word) {
  const lowerCaseWord = word.toLowerCase();
  if (stopwords.includes(lowerCaseWord)) return [];
  const spelledWord = lowerCaseWord.replace(/[α-ω]/, (letter) => GREEK_NAMES[letter.charCodeAt(0) - "α".charCodeAt(0)]).replace(/[₀-₉]+$/, "").replace("²", "2");
  const base = spelledWord.replace(/2$/, "");
  const words = base === spelledWord || !GREEK_NAMES.includes(base) ? [spelledWord] : [base, base === "chi" ? "square" : spelledWord];
  return words.map((term) => stemmer.stemWord(term));
}

const listMatchedTerms = (text, terms) => (text.match(WORD_PATTERN) ?? []).flatMap(listTerms).filter((term) => terms.includes(term));

function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Find the sections that contain every word, by page. If there are none, use prefix and fuzzy matching.
function searchSections(sections, typedQuery) {
  const query = typedQuery.replace(/^(pk|pkteach)\./, "").replace(/\b(sigma|tau)[ -]squared?\b/gi, (_, name) => `${name}2`);
  const fields = ["page", "chapter", "title", "definitions", "text"];
  const index = new MiniSearch({ fields, tokenize: (text) => text.match(WORD_PATTERN) ?? [], processTerm: listTerms });
  index.addAll(sections.map((section, id) => ({ ...section, id })));
  const sectionsByTitle = Map.groupBy(sections, ({ title }) => title);
  function getSectionWeight({ anchor, title }) {
    // The package's reference has hundreds of short entries, which would outrank the chapters.
    // An entry leads if the query is its name, and cannot be an ordinary word.
    if (anchor.startsWith("pkteach.")) return title !== query ? 0.1 : /^[a-z]+$/.test(typedQuery) ? 0.5 : 12;
    // A glossary entry repeats its term in a few lines, which would outrank the chapter that teaches it.
    if (anchor.startsWith("term-")) return 0.5;
    // A title that many pages share, such as Further reading, heads a section that only mentions a topic.
    return sectionsByTitle.get(title).length > 3 ? 0.2 : 1;
  }
  const boostDocument = (id) => getSectionWeight(sections[id]);
  const bm25 = { k: 1.2, b: 0.3, d: 0.5 }; // b is below the default, which favours short sections
  const exactOptions = { boost: { page: 3, title: 2, definitions: 2 }, boostDocument, bm25, combineWith: "AND" };
  let hits = index.search(query, exactOptions);
  if (!hits.length) hits = index.search(query, { ...exactOptions, prefix: true, fuzzy: 0.2 });
  const pages = new Map();
  for (const { id, score, terms } of hits) {
    const { page } = sections[id];
    if (!pages.has(page)) pages.set(page, []);
    pages.get(page).push({ ...sections[id], score, terms });
  }
  // Each further section has less weight, so that a page does not rank first by length alone.
  const computeRelevance = (pageHits) => pageHits.reduce((sum, { score }, rank) => sum + score / Math.sqrt(rank + 1), 0);
  return [...pages.values()].sort((a, b) => computeRelevance(b) - computeRelevance(a));
}

// The URL lists the matched words as this section spells them. book.js highlights and scrolls to them.
function createSectionLink({ page, anchor, title, text, terms }, label) {
  const matchedWords = (`${title} ${text}`.match(WORD_PATTERN) ?? []).filter((word) => listMatchedTerms(word, terms).length);
  const match = [...new Set(matchedWords.map((word) => word.toLowerCase()))].join(" ");
  return createElement("a", { href: `${page}.html?${new URLSearchParams({ match })}#${anchor}` }, label);
}

function createExcerpt({ text, terms }) {
  const words = text.trim().split(" ");
  const matches = words.map((word) => listMatchedTerms(word, terms));
  const countDistinctTerms = (index) => (matches[index].length ? new Set(matches.slice(index, index + EXCERPT_WORD_COUNT / 2).flat()).size : 0);
  const bestIndex = words.reduce((bestIndex, _, index) => (countDistinctTerms(index) > countDistinctTerms(bestIndex) ? index : bestIndex), 0);
  const start = Math.max(0, bestIndex - EXCERPT_WORD_COUNT / 3);
  const excerptNodes = words
    .slice(start, start + EXCERPT_WORD_COUNT)
    .flatMap((word, i) => [matches[start + i].length ? createElement("span", { className: "highlighted" }, word) : word, " "]);
  return createElement("p", { className: "context" }, start ? "… " : "", ...excerptNodes, start + EXCERPT_WORD_COUNT < words.length ? "…" : "");
}

function createResultItem(pageHits) {
  const sections = pageHits.slice(0, MAX_SECTIONS_PER_PAGE).map((section) => createElement("div", {}, createSectionLink(section, section.title), createExcerpt(section)));
  return createElement("li", {}, createSectionLink(pageHits[0], pageHits[0].chapter), ...sections);
}

const query = new URLSearchParams(location.search).get("q")?.trim() ?? "";
const searchInput = document.querySelector(".bd-search-container input");
const summary = document.querySelector(".search-summary");
searchInput.value = query;
searchInput.focus({ preventScroll: true });
if (query) {
  summary.textContent = "Searching…";
  try {
    const pages = searchSections(await (await fetch(new URL("sections.json", import.meta.url))).json(), query);
    document.querySelector("ul.search").append(...pages.map(createResultItem));
    summary.textContent = pages.length
      ? `Found on ${pages.length} ${pages.length === 1 ? "page" : "pages"}.`
      : "No section holds all of these words. Try fewer.";
  } catch (error) {
    console.error(error);
    summary.textContent = "The search did not load. Check your connection, and reload the page.";
  }
}
