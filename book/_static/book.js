// Fixes to the theme for phones, printing, search, and a book opened from a file: URL.

const findInArticle = (selector, scope = document) => [...scope.querySelectorAll(`.bd-article :is(${selector})`)];

// A formula that is wider than its column shrinks to fit. If it would be illegible, it scrolls.

const MIN_FORMULA_SIZE = 12; // px

function fitFormulas(scope) {
  const formulas = findInArticle("mjx-container > mjx-math", scope);
  for (const formula of formulas) {
    formula.style.fontSize = "";
    formula.parentElement.classList.remove("too-wide");
  }
  const measured = formulas.map((formula) => {
    const column = formula.closest("p, div, li, dd, dt, td, th, summary");
    const style = getComputedStyle(column);
    const availableWidth = column.clientWidth - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight);
    const size = parseFloat(getComputedStyle(formula).fontSize);
    return { formula, size, ratio: availableWidth / formula.getBoundingClientRect().width };
  });
  for (const { formula, size, ratio } of measured.filter(({ ratio }) => 0 < ratio && ratio < 1)) {
    const fittedSize = 0.96 * ratio * size; // leaves room for a full stop
    formula.style.fontSize = `${Math.min(size, Math.max(fittedSize, MIN_FORMULA_SIZE))}px`;
    formula.parentElement.classList.toggle("too-wide", fittedSize < MIN_FORMULA_SIZE);
  }
}

// A computed table that is too wide wraps its text, and then shrinks. If it would be illegible, it scrolls.

const MIN_TABLE_FONT_SIZE = 10; // px

function markTableText() {
  for (const cell of findInArticle(".cell_output th, .cell_output td")) {
    if (cell.children.length || !/\p{Letter}{3}/u.test(cell.textContent)) continue;
    cell.classList.add("text-cell");
    const [first, ...rest] = cell.textContent.split(/(?<=_)/);
    cell.replaceChildren(first, ...rest.flatMap((part) => [document.createElement("wbr"), part]));
  }
}

function fitTables(scope) {
  for (const table of findInArticle(".cell_output .output table", scope)) {
    const measureRatio = () => table.closest(".output").clientWidth / table.offsetWidth;
    table.style.fontSize = "";
    table.classList.remove("compact");
    table.classList.toggle("compact", measureRatio() < 1);
    if (measureRatio() < 1) {
      const fittedSize = 0.98 * measureRatio() * parseFloat(getComputedStyle(table).fontSize);
      table.style.fontSize = `${Math.max(fittedSize, MIN_TABLE_FONT_SIZE)}px`;
    }
  }
}

function fitContent(scope) {
  fitTables(scope);
  fitFormulas(scope);
}

async function keepContentFitted() {
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  fitContent(document);
  addEventListener("resize", () => fitContent(document));
  addEventListener("toggle", ({ target }) => fitContent(target), { capture: true });
}

// Printed sentences wrap. The rows of a printed table do not, since their columns must line up.

function wrapPrintedText() {
  const hasColumns = (line = "") => / {2}\S/.test(line);
  for (const output of findInArticle(".cell_output pre")) {
    const lines = output.textContent.split(/(?<=\n)/);
    const spans = lines.map((line, n) => {
      const isRow = hasColumns(line) && (hasColumns(lines[n - 1]) || hasColumns(lines[n + 1]));
      const className = isRow ? "printed-row" : "printed-text";
      return Object.assign(document.createElement("span"), { className, textContent: line });
    });
    output.replaceChildren(...spans);
  }
}

// Remove the link from a solution's title bar, so that a tap only toggles the solution.

function removeTitleLinks() {
  for (const link of findInArticle(".admonition.dropdown > .admonition-title a")) {
    link.replaceWith(...link.childNodes);
  }
}

// Print in the light theme, with every dropdown expanded.

addEventListener("beforeprint", () => {
  const page = document.documentElement.dataset;
  const theme = page.theme;
  const collapsed = findInArticle("details.sd-dropdown:not([open])");
  page.theme = "light";
  for (const answer of collapsed) answer.open = true;
  const restore = () => {
    page.theme = theme;
    for (const answer of collapsed) answer.open = false;
  };
  addEventListener("afterprint", restore, { once: true });
});

// From disk, a browser shows a linked file rather than saving it, and lets a page read only scripts.
// So each download has a script beside it, written by downloads.py, which calls saveDownload.

function saveDownload(name, base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

function makeDownloadsSave() {
  for (const link of document.querySelectorAll("a[class*=btn-download-], a.reference.download")) {
    link.download = "";
    link.addEventListener("click", (click) => {
      if (link.protocol !== "file:") return;
      click.preventDefault();
      const src = `${link.href}.js`;
      document.head.append(Object.assign(document.createElement("script"), { src }));
    });
  }
}

// Sphinx's search distinguishes accents, links to the top of a page, and quotes raw TeX.

const normalizeText = (text) => text.normalize("NFD").replace(/\p{Mark}/gu, "").replace(/–/g, "-");
const stemWord = (word) => new Stemmer().stemWord(word.toLowerCase());

function normalizeSearchIndex({ terms, titleterms, alltitles, indexentries }) {
  for (const table of [terms, titleterms, alltitles, indexentries]) {
    for (const key of Object.keys(table).filter((key) => normalizeText(key) !== key)) {
      const isStemmed = table === terms || table === titleterms;
      const newKey = isStemmed ? stemWord(normalizeText(key)) : normalizeText(key);
      table[newKey] = [table[newKey] ?? [], table[key]].flat();
      delete table[key];
    }
  }
}

// Quote the passage that has the most search terms, and point the result's link at its section.
function makeSearchSummary(html, terms, anchor) {
  const article = new DOMParser().parseFromString(html, "text/html").querySelector("article");
  for (const element of article.querySelectorAll(".headerlink, .onlyprint")) element.remove();
  for (const formula of article.querySelectorAll(".math")) formula.textContent = "…";
  const scope = (anchor && article.querySelector(`[id="${anchor.slice(1)}"]`)) || article;
  const passages = [...scope.querySelectorAll("h1, h2, h3, p, dt, td, pre, summary")];
  const scores = passages.map(({ textContent }) => {
    const stems = new Set(splitQuery(normalizeText(textContent)).map(stemWord));
    return [...terms].filter((term) => stems.has(term)).length;
  });
  const passage = passages[scores.indexOf(Math.max(...scores))] ?? scope;
  const text = passage.textContent.trim();
  const textContent = text.length > 400 ? `${text.slice(0, 400)}…` : text;
  const summary = Object.assign(document.createElement("p"), { className: "context", textContent });
  const target = passage.closest("dt[id], section[id]");
  if (target && !anchor) {
    // The caller appends the summary to the result's list item after this function returns.
    queueMicrotask(() => (summary.parentElement.querySelector("a").hash = target.id));
  }
  return summary;
}

function patchSearch() {
  if (typeof Search === "undefined") return;
  const runQuery = Search.query;
  Search.makeSearchSummary = makeSearchSummary;
  Search.query = (query) => {
    normalizeSearchIndex(Search._index);
    runQuery(normalizeText(query));
  };
}

// On a phone, the drawer with the page's contents would cover the section that was chosen.

function closeDrawerOnNavigation() {
  for (const link of document.querySelectorAll(".bd-sidebar-secondary a")) {
    link.addEventListener("click", () => link.closest("dialog")?.close());
  }
}

// On `document`, not `window`, so that this runs before the listener that starts the search
document.addEventListener("DOMContentLoaded", () => {
  patchSearch();
  closeDrawerOnNavigation();
  wrapPrintedText();
  markTableText();
  removeTitleLinks();
  makeDownloadsSave();
});
addEventListener("load", () => (window.contentFitted = keepContentFitted()));
