// Follows a run until it ends. What the reader has opened stays open.

import { localise } from "./console.js";
import { follow } from "./live.js";

const seen = new Map();

// A fold is known by its label and by how many with that label came before it, since steps are only ever added.
function folds(part) {
  const counts = {};
  return [...part.querySelectorAll("details")].map((fold) => {
    const label = fold.dataset.key ?? fold.firstElementChild.textContent;
    return [`${label} ${(counts[label] = (counts[label] ?? 0) + 1)}`, fold];
  });
}

follow((page) => {
  document.title = page.title;
  for (const part of page.querySelectorAll("[data-follows]")) {
    if (seen.get(part.id) === part.innerHTML) continue;
    seen.set(part.id, part.innerHTML);
    const old = document.getElementById(part.id);
    localise(part);
    const before = new Map(folds(old));
    for (const [key, fold] of folds(part)) fold.open = before.get(key)?.open ?? fold.open;
    if (old.innerHTML === part.innerHTML) continue;
    const stops = () => [...old.querySelectorAll("a, summary")];
    const focused = stops().indexOf(document.activeElement);
    old.replaceChildren(...part.childNodes);
    stops()[focused]?.focus({ preventScroll: true });
  }
  if (!page.getElementById("live")) document.getElementById("live")?.remove();
});
