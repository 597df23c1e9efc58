// The forms that answer an approval. What a person typed is kept in the tab, so that it survives signing in again.

import { element } from "./console.js";

const keyOf = (name) => `checkrein ${document.body.dataset.person} ${name}`;
export const reasonIn = (part) => part.querySelector("[name=reason]");

for (const reason of document.querySelectorAll(".item [name=reason]")) {
  reason.value ||= sessionStorage.getItem(keyOf(reason.id)) ?? "";
  if (reason.value) reason.closest("details")?.setAttribute("open", "");
}

document.addEventListener("input", ({ target }) => {
  if (target.matches(".item [name=reason]")) sessionStorage.setItem(keyOf(target.id), target.value);
});

export function forget(part) {
  for (const reason of part.querySelectorAll("[name=reason]")) sessionStorage.removeItem(keyOf(reason.id));
}

document.addEventListener(
  "toggle",
  ({ target }) => target.matches(".refusing") && (target.open ? reasonIn(target).focus() : forget(target)),
  true,
);

document.addEventListener("keydown", (event) => {
  const refusing = event.key === "Escape" && event.target.closest(".refusing[open]");
  if (!refusing) return;
  refusing.open = false;
  refusing.querySelector("summary").focus();
});

// An edit that never arrived is sent again without its answer, which only shows it.
const editor = document.querySelector(".editor");
const draft = keyOf(location.pathname.replace(/\/edit$/, ""));
const unsent = JSON.parse(sessionStorage.getItem(draft));
sessionStorage.removeItem(draft);
editor?.addEventListener("submit", () => sessionStorage.setItem(draft, JSON.stringify([...new FormData(editor)])));
if (editor && unsent && !("posted" in editor.dataset)) {
  const again = element("form", { method: "post", action: editor.action, hidden: true });
  again.append(...unsent.map(([name, value]) => element("textarea", { name, value })));
  document.body.appendChild(again).submit();
}
