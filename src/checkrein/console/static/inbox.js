// Keeps the inbox up to date. An item that someone is typing in is never taken from under them.

import { forget, reasonIn } from "./answering.js";
import { announce, localise, notice } from "./console.js";
import { follow, inTurn, load, signInLink } from "./live.js";

const [list, told] = ["items", "told"].map((id) => document.getElementById(id));
const items = () => [...list.querySelectorAll(".item")];
const inUse = (item) => reasonIn(item)?.value || (item.contains(document.activeElement) && document.activeElement !== item);
const say = (item, ...parts) => steady(() => item.querySelector(".said").replaceChildren(notice(...parts)));

function explain(item, page) {
  localise(page);
  const refusal = page.getElementById("refusal") ?? page.getElementById("told");
  if (!refusal) return say(item, page.querySelector("main .text")?.textContent ?? "That failed. Load the page again.");
  item.querySelector(".said").replaceChildren(...refusal.children);
  if (!page.querySelector(".item")) {
    item.classList.add("closed");
    for (const button of item.querySelectorAll("button")) button.disabled = true;
  }
}

// When items move, a click that was meant for one must not land on another.
let settling;
function steady(change) {
  const before = new Map(items().map((item) => [item, item.getBoundingClientRect().top]));
  change();
  if ([...before].some(([item, top]) => !item.isConnected || item.getBoundingClientRect().top !== top)) {
    list.classList.add("settling");
    clearTimeout(settling);
    settling = setTimeout(() => list.classList.remove("settling"), 500);
  }
}

function renew(old, item) {
  if (reasonIn(old)?.value && reasonIn(item)) {
    reasonIn(item).value = reasonIn(old).value;
    reasonIn(item).closest("details")?.setAttribute("open", "");
  }
  const [focused, typing] = [old.contains(document.activeElement), document.activeElement === reasonIn(old)];
  item.querySelector(".said").replaceChildren(...old.querySelector(".said").children);
  old.replaceWith(item);
  if (focused) (typing && reasonIn(item)?.value ? reasonIn(item) : item).focus();
}

async function merge(page) {
  localise(page);
  const fresh = new Map([...page.getElementById("items").children].map((item) => [item.id, item]));
  const gone = items().filter((item) => !fresh.has(item.id) && !item.matches(".closed"));
  const kept = gone.filter(inUse);
  steady(() => {
    document.title = page.title;
    for (const id of ["count", "above", "below"]) {
      const [old, part] = [document, page].map((root) => root.getElementById(id));
      if (old.innerHTML !== part.innerHTML) old.replaceChildren(...part.childNodes);
    }
    for (const item of gone) if (!kept.includes(item)) item.remove();
    for (const [id, item] of fresh) {
      const old = document.getElementById(id);
      if (!old) list.append(item);
      else if (old.dataset.state !== item.dataset.state) renew(old, item);
    }
  });
  for (const item of kept) {
    const [, own] = await load(item.dataset.page);
    if (own.querySelector("#refusal, #told")) steady(() => explain(item, own));
  }
}

async function answer(item, action, body) {
  const [response, page] = await load(action, { method: "POST", body });
  if (response.status === 401) return say(item, "You are signed out, so nothing was recorded. ", signInLink());
  if (!response.ok) return steady(() => explain(item, page));
  forget(item);
  const [place, stays] = [items().indexOf(item), page.getElementById(item.id)];
  const next = stays ? item : (items()[place + 1] ?? items()[place - 1]);
  (next ?? document.getElementById("main")).focus({ preventScroll: true });
  // The message takes the item's place, where it is in view and covers nothing.
  steady(() => (stays ? item.after(told) : item.replaceWith(told)));
  const message = page.querySelector("#told .notice");
  if (message) announce(told, message, steady);
}

async function refresh() {
  const [response, page] = await load(location.href);
  if (response.ok) await merge(page);
}

list.addEventListener("submit", (event) => {
  event.preventDefault();
  const item = event.target.closest(".item");
  if (item.ariaBusy) return;
  item.ariaBusy = "true";
  const body = new URLSearchParams(new FormData(event.target, event.submitter));
  inTurn(() =>
    answer(item, event.target.action, body)
      .catch(() => say(item, "The console did not reply. Load the page again to see whether your answer is recorded."))
      .then(refresh)
      .finally(() => (item.ariaBusy = null)),
  );
});

document.addEventListener("keydown", (event) => {
  const step = { j: 1, k: -1 }[event.key];
  if (!step || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  items()[Math.max(items().findIndex((item) => item.contains(event.target)) + step, 0)]?.focus();
});

follow(merge);
