// Keeps a page current, and greys it out when it cannot. live.rs writes the elements that this reads.

const POLL_MS = 5000;
/** While the page is out of date, or its server is still asking the agents. */
const HURRIED_POLL_MS = 1500;
const TIMEOUT_MS = 12000;
const TYPING_MS = 150;

const isHeld = new URLSearchParams(location.search).get("refresh") === "off";
let title = document.title;
/** By the wall clock, which goes on while a laptop sleeps. */
let heardAt = performance.timeOrigin;
let freshForMs = freshFor(document);
let request = new AbortController();
let nextPoll = 0;

/** @param {Document} page */
function freshFor(page) {
  return 1000 * Number(page.getElementById("live")?.dataset.freshFor ?? 0);
}

/** The verdict and the causes, without the figures that change all the time.
 * @param {Document} page */
function gist(page) {
  return Array.from(page.querySelectorAll("h1, article > h2"), (heading) => heading.textContent).join();
}

function isStale() {
  return Math.abs(Date.now() - heardAt) >= freshForMs;
}

function showFreshness() {
  document.getElementById("live")?.classList.toggle("stale", isStale());
  document.title = isStale() ? title.replace(/: \w+ · nodenet$/, ": unknown · nodenet") : title;
}

/** @param {string} why */
function expire(why) {
  freshForMs = 0;
  const shown = document.getElementById("why");
  if (shown && shown.textContent !== why) shown.textContent = why;
}

/** @param {Node} node */
function key(node) {
  return node instanceof Element ? `${node.nodeName}#${node.id}` : node.nodeName;
}

/** Changes only what differs, so that what is open, selected, typed or focused stays so.
 * @param {Node} shown
 * @param {Node} wanted */
function patch(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  patchChildren(shown, wanted);
}

/** @param {Element} shown
 * @param {Element} wanted */
function patchChildren(shown, wanted) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const child of shown.childNodes) spare.set(key(child), [...(spare.get(key(child)) ?? []), child]);
  const children = Array.from(wanted.childNodes).map((child) => {
    const kept = spare.get(key(child))?.shift();
    if (kept) patch(kept, child);
    return kept ?? child;
  });
  for (const child of [...spare.values()].flat()) child.remove();
  for (const [index, child] of children.entries()) {
    const there = shown.childNodes[index] ?? null;
    if (there !== child) shown.insertBefore(child, there);
  }
}

/** @param {Document} page
 * @param {number} askedAt
 * @param {boolean} isWanted The reader asked for it, so even a held page changes. */
function accept(page, askedAt, isWanted) {
  const [shown, wanted] = [document.getElementById("live"), page.getElementById("live")];
  if (!shown || !wanted) return expire("The answer is not nodenet's page.");
  const isBlank = "blank" in wanted.dataset && !("blank" in shown.dataset);
  const isStill = isHeld && !isWanted && !("asking" in shown.dataset);
  if (isBlank || (isStill && freshFor(page) === 0)) return expire(page.getElementById("why")?.textContent ?? "");
  if (isStill && gist(page) !== gist(document)) return expire("This page is held still, and things have changed.");
  [heardAt, freshForMs] = [askedAt, freshFor(page)];
  if (isStill) {
    const [since, wantedSince] = [document.getElementById("unheard"), page.getElementById("unheard")];
    if (since && wantedSince) patch(since, wantedSince);
    return;
  }
  title = page.title;
  const focused = document.activeElement;
  patch(shown, wanted);
  // An element that moves loses the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

async function poll(isWanted = false) {
  clearTimeout(nextPoll);
  request.abort();
  const [own, askedAt] = [new AbortController(), Date.now()];
  request = own;
  const timeout = setTimeout(() => own.abort(), TIMEOUT_MS);
  try {
    const response = await fetch(location.href, { signal: own.signal });
    const text = await response.text();
    const page = new DOMParser().parseFromString(text, "text/html");
    if (response.ok || page.getElementById("live")) accept(page, askedAt, isWanted);
    else expire(`The server answers with status ${response.status}.`);
  } catch {
    if (own === request) expire("The server does not answer. This page keeps trying.");
  }
  clearTimeout(timeout);
  if (own !== request) return;
  showFreshness();
  pollLater();
}

function pollLater() {
  nextPoll = setTimeout(poll, isStale() || document.querySelector("[data-asking]") ? HURRIED_POLL_MS : POLL_MS);
}

/** The server searches, since a large cluster's page holds only a part of it.
 * @param {Event} event */
function search({ target }) {
  if (!(target instanceof HTMLInputElement)) return;
  const url = new URL(location.href);
  if (target.value) url.searchParams.set(target.name, target.value);
  else url.searchParams.delete(target.name);
  history.replaceState(null, "", url);
  clearTimeout(nextPoll);
  nextPoll = setTimeout(() => poll(true), TYPING_MS);
}

/** Not every browser opens what a link leads into.
 * @param {string} fragment */
function unfold(fragment) {
  const folded = document.getElementById(fragment.slice(1))?.closest("details");
  if (folded) folded.open = true;
}

document.documentElement.classList.add("scripted");
document.addEventListener("input", search);
document.addEventListener("click", ({ target }) => {
  if (target instanceof HTMLAnchorElement) unfold(target.hash);
});
document.addEventListener("visibilitychange", () => {
  showFreshness();
  if (!document.hidden) poll();
});
setInterval(showFreshness, 500);
unfold(location.hash);
pollLater();
