"use strict";
// Every page works without this. It adds keys, live updates and a few conveniences.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

async function load(address) {
  const response = await fetch(address);
  if (response.status >= 500) throw new Error("the server is in trouble");
  // Signed out, or erased: the page must not go on showing what it had.
  if (!response.ok) return location.reload();
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// Keys

function step(by) {
  const items = all("[data-item], #conversation > article");
  const at = items.findIndex((item) => item.contains(document.activeElement));
  const next = at < 0 ? items.find((item) => item.getBoundingClientRect().top > 50) : items[at + by];
  if (!next) return;
  if (next.tabIndex < 0) next.tabIndex = -1;
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest" });
}

function unfold() {
  const folds = all("article details");
  const open = folds.some((fold) => !fold.open);
  for (const fold of folds) fold.open = open;
  for (const button of all("[data-unfold]")) button.textContent = open ? "Fold all" : "Unfold all";
}

const actions = {
  j: () => step(1),
  k: () => step(-1),
  e: unfold,
  "[": () => one("a[rel=prev]")?.click(),
  "]": () => one("a[rel=next]")?.click(),
  "?": () => one("#account")?.togglePopover(),
  "/": () => all("input[data-key]").at(-1)?.focus(),
};

let previousKey = "";
addEventListener("keydown", (event) => {
  if (event.target.matches("input, textarea")) return event.key === "Escape" && event.target.blur();
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const link = all("a[data-key]").find((each) => each.dataset.key === previousKey + event.key);
  const action = link ? () => link.click() : actions[event.key];
  previousKey = event.key;
  if (!action) return;
  event.preventDefault();
  action();
});

for (const [selector, action] of [["[data-unfold]", unfold], ["[data-back]", () => history.back()]]) {
  for (const button of all(selector)) {
    button.hidden = false;
    button.addEventListener("click", action);
  }
}

// A plan or a search can take a while. A download leaves the page where it is, so it shows nothing.
addEventListener("submit", (event) => {
  if (!event.submitter?.matches("[data-download]")) event.target.setAttribute("aria-busy", "true");
});
addEventListener("pageshow", () => {
  for (const form of all("[aria-busy]")) form.removeAttribute("aria-busy");
  for (const field of all("[name=secret]")) field.value = "";
});

// What was cited is unfolded and brought into view, even if only the query names it.

function reveal() {
  const query = new URLSearchParams(location.search);
  const asked = query.has("at") ? "m" + query.get("at") : "L" + query.get("line")?.replaceAll(",", "");
  if (!location.hash && document.getElementById(asked)) return location.replace("#" + asked);
  const target = document.getElementById(location.hash.slice(1));
  if (!target) return;
  const [first] = highlight(target.closest(".lines") ?? target, query.get("mark"));
  if (!target.closest("article")) return;
  for (const fold of [target.closest("details"), ...all("details", target)]) if (fold) fold.open = true;
  target.scrollIntoView();
  if (!first) return;
  // A long result scrolls within its own box, which scrolls within the page.
  const box = first.startContainer.parentElement.closest("pre");
  box?.scrollBy(0, first.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 2);
  if (first.getBoundingClientRect().bottom > innerHeight) scrollBy(0, first.getBoundingClientRect().top - innerHeight / 2);
}

function highlight(root, words) {
  if (!words || !CSS.highlights) return [];
  const pattern = new RegExp(words.match(/[\p{L}\p{N}_]+/gu)?.join("|") ?? "(?!)", "giu");
  const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const ranges = [];
  for (let text; (text = texts.nextNode()); ) {
    if (text.parentElement.closest("header, summary, a")) continue;
    for (const { 0: word, index } of text.data.matchAll(pattern)) {
      const range = new Range();
      range.setStart(text, index);
      range.setEnd(text, index + word.length);
      ranges.push(range);
    }
  }
  CSS.highlights.set("match", new Highlight(...ranges));
  return ranges;
}
addEventListener("hashchange", reveal);

// Live updates. Only what changed is replaced, so folds, the selection and the place on the page stay.

const written = new WeakMap();
const remember = (parent) => [...parent.children].forEach((child) => written.set(child, child.outerHTML));

function merge(shown, fresh) {
  const wasAtEnd = scrollY > 0 && innerHeight + scrollY >= document.body.scrollHeight - 120;
  const old = new Map([...shown.children].map((child) => [child.id, child]));
  remember(fresh);
  const wanted = [...fresh.children].map((child) => {
    const before = old.get(child.id);
    if (!before) return child;
    if (written.get(before) === written.get(child)) return before;
    const folds = all("details", before);
    all("details", child).forEach((fold, at) => (fold.open = folds[at]?.open ?? fold.open));
    return child;
  });
  for (const child of [...shown.children]) if (!wanted.includes(child)) child.remove();
  wanted.forEach((child, at) => shown.children[at] === child || shown.insertBefore(child, shown.children[at] ?? null));
  Object.assign(shown.dataset, fresh.dataset);
  if (wasAtEnd) scrollTo(0, document.body.scrollHeight);
}

async function watch(shown, light) {
  // A browser has few connections to a server, so a hidden tab gives its own up.
  let waiting;
  document.addEventListener("visibilitychange", () => document.hidden && waiting?.abort());
  light.hidden = false;
  for (;;) {
    while (document.hidden) await pause(0.5);
    try {
      waiting = new AbortController();
      const { status } = await fetch(shown.dataset.changes, { signal: waiting.signal });
      if (status !== 204) {
        const page = await load(shown.dataset.source);
        if (!page) return;
        merge(shown, page.querySelector("#conversation"));
        for (const part of ["h1", "#facts"]) one(part).replaceWith(page.querySelector(part));
      }
      light.className = "live";
      light.textContent = "Live";
      await pause(0.3);
    } catch {
      if (waiting.signal.aborted) continue;
      light.className = "live off";
      light.textContent = "Reconnecting";
      await pause(2);
    }
  }
}

async function recount() {
  while (one("[data-refresh]")) {
    await pause(1.5);
    const page = await load(location.href).catch(() => null);
    if (page) one("#figures").replaceWith(page.querySelector("#figures") ?? "");
  }
}

if (one("#conversation")) {
  remember(one("#conversation"));
  watch(one("#conversation"), one(".live"));
}
if (one("[data-save]")) {
  history.replaceState(null, "", location.href); // So that reloading does not send the confirmation again.
  one("[data-save]").click();
}
// The browser goes to the fragment by itself once the page has loaded, which would undo an earlier scroll.
addEventListener("load", reveal);
recount();
