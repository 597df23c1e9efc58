"""The JavaScript that runs in a page, to read it and to act in it.

Results leave as JSON, which is quicker than Playwright's own encoding. The replacer, here and in the .js files, goes
round the `toJSON` that Prototype.js gives to arrays.
"""

from importlib.resources import files


def _script(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


HOOKS, TREE, INSPECT = _script("page_hooks.js"), _script("page_tree.js"), _script("inspect.js")

BY_REF = """{
  query(root, ref) { return this.queryAll(root, ref)[0] ?? null; },
  queryAll: (root, ref) => [window[Symbol.for("checkrein")]?.elements.get(+ref)].filter(el => el?.isConnected),
}"""
"""A selector engine for Playwright: `ref=N` is the element behind a node of the last tree."""

UNDER = """([x, y]) => {
  const page = window[Symbol.for("checkrein")];
  let top = document.elementFromPoint(x, y);
  for (let inner; (inner = top?.shadowRoot?.elementFromPoint(x, y)) && inner !== top;) top = inner;
  let el = top;
  while (el && !page.controls.has(el)) el = el.assignedSlot ?? el.parentNode ?? el.host;
  const frame = /^i?frame$/.test(top?.localName);
  if (!(el = frame ? top : el ?? top)) return null;
  const box = el.getBoundingClientRect(), style = getComputedStyle(el);
  const left = frame ? el.clientLeft + parseFloat(style.paddingLeft) : 0;
  const down = frame ? el.clientTop + parseFloat(style.paddingTop) : 0;
  return {ref: page.enrol(el), name: top.textContent, frame, corner: [box.x + left, box.y + down]};
}"""
"""The control at a point of the window, or else the element there."""

TEXT_RANGE = """(start, [text, select]) => {
  const sought = new RegExp(text.trim().split(/\\s+/).map(word => word.replace(/\\W/g, "\\\\$&")).join("\\\\s*"));
  const done = el => {
    if (select) el.dispatchEvent(new MouseEvent("mouseup", {bubbles: true, composed: true}));
    return {ref: window[Symbol.for("checkrein")].enrol(el), name: text};
  };
  if (start.matches("input, textarea")) {
    const found = sought.exec(start.value);
    if (found && select) start.focus(), start.setSelectionRange(found.index, found.index + found[0].length);
    return found && done(start);
  }
  const walker = document.createTreeWalker(start, NodeFilter.SHOW_TEXT), nodes = [];
  while (walker.nextNode()) if (walker.currentNode.parentElement.checkVisibility()) nodes.push(walker.currentNode);
  const found = sought.exec(nodes.map(node => node.data).join(""));
  if (!found) return null;
  const place = (offset, end) => {
    const node = nodes.find(node => offset < node.length + end || (offset -= node.length, false));
    return [node, offset];
  };
  const from = place(found.index, 0), el = from[0].parentElement;
  if (select) {
    el.closest("[contenteditable]")?.focus();
    getSelection().setBaseAndExtent(...from, ...place(found.index + found[0].length, 1));
  }
  return done(el);
}"""
"""Finds text below an element, and with `select` selects it. Gives the element in which it begins."""

FOCUS_EDITOR = """el => {
  if (el.CodeMirror) return el.CodeMirror.focus();
  if (!el.contains(el.getRootNode().activeElement))
    (el.querySelector(".native-edit-context") ?? el.querySelector("textarea") ?? el).focus();
}"""

PASTE = """(el, text) => {
  const clipboardData = new DataTransfer(), init = {clipboardData, bubbles: true, cancelable: true, composed: true};
  clipboardData.setData("text/plain", text);
  el.getRootNode().activeElement.dispatchEvent(new ClipboardEvent("paste", init));
}"""
"""A code editor indents and closes brackets in what is typed, and leaves alone what is pasted."""

SEND_FORM = """([action, type, fields, send]) => {
  const token = name => [...document.getElementsByName(name)].map(el => el.value ?? el.content).find(Boolean);
  const filled = fields.map(([name, value]) => [name, value ?? token(name)]);
  if (filled.some(([, value]) => value === undefined)) return false;
  if (!send) return true;
  const form = Object.assign(document.createElement("form"), {method: "post", action, enctype: type, hidden: true});
  form.addEventListener("formdata", ({formData}) => filled.forEach(field => formData.append(...field)));
  document.documentElement.appendChild(form).submit();
  return true;
}"""
"""Posts a form again. A field with no value is a CSRF token, and gets this page's. False if the page has none."""

TAKES = """(el, text) => {
  const trial = Object.assign(document.createElement("input"), {type: (el.control ?? el).type, value: text.trim()});
  return !text || !!trial.value;
}"""
"""A field for a date or a time drops, without a word, what it cannot read."""

FILE_FIELD = """el => [el, el.control, ...(el.parentElement?.querySelectorAll("input[type=file]") ?? [])]
  .find(el => el?.type === "file") ?? null"""
"""A file field is often hidden beside the button that opens it."""

SCROLL = """(start, to) => {
  const sideways = to === "left" || to === "right";
  const room = el => sideways ? el.scrollWidth - el.clientWidth : el.scrollHeight - el.clientHeight;
  const scrolls = el => room(el) > 1 && /auto|scroll/.test(getComputedStyle(el)[sideways ? "overflowX" : "overflowY"]);
  let el = start === document.documentElement ? document.elementFromPoint(innerWidth / 2, innerHeight / 2) : start;
  while (el && (el === document.body || !scrolls(el))) el = el.parentElement ?? el.getRootNode().host;
  el ??= document.body && scrolls(document.body) ? document.body : document.scrollingElement;
  const most = 0.9 * (sideways ? el.clientWidth : el.clientHeight);
  const step = {down: most, right: most, up: -most, left: -most, bottom: 1e8, top: -1e8}[to];
  el.scrollBy({[sideways ? "left" : "top"]: step, behavior: "instant"});
  const share = room(el) > 0 ? Math.round(100 * (sideways ? el.scrollLeft : el.scrollTop) / room(el)) : 100;
  // A page hears of a scroll at its next frame.
  return new Promise(done => {
    requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(() => done(share))));
    setTimeout(() => done(share), 500);
  });
}"""

POINT_AT = """(el, on) => {
  const key = Symbol.for("checkrein.outline");
  if (!on) return el[key]?.cancel();
  el.scrollIntoView({block: "center", inline: "center", behavior: "instant"});
  const outline = {outline: "3px solid #d00", outlineOffset: "2px"};
  el[key] = el.animate([outline, outline], {duration: 1, fill: "both"});
}"""
"""Shows an approver which control is meant. An animation leaves the markup as it is."""

LABEL = """labels => {
  const page = window[Symbol.for("checkrein")];
  page.labels?.remove();
  if (!labels.length) return;
  const layer = page.labels = Object.assign(document.createElement("div"), {popover: "manual"});
  layer.style.cssText = "all: initial; position: fixed; inset: 0; pointer-events: none";
  const shadow = layer.attachShadow({mode: "closed"});
  for (const [ref, text] of labels) {
    const el = page.elements.get(ref), box = el?.getBoundingClientRect();
    const top = box && el.getRootNode().elementFromPoint?.(box.x + box.width / 2, box.y + box.height / 2);
    if (!top || !(el.contains(top) || el instanceof SVGElement || top.closest("label")?.control === el)) continue;
    const label = shadow.appendChild(Object.assign(document.createElement("span"), {textContent: text}));
    label.style.cssText = `position: fixed; left: ${Math.max(box.x, 0)}px; top: ${Math.max(box.y - 11, 0)}px;
      font: bold 11px/11px monospace; color: #000; background: #fe0; opacity: 0.9`;
  }
  document.documentElement.appendChild(layer).showPopover();
}"""
"""Draws each reference at the corner of its control, or with none takes them away."""

MARKUP = """() => {
  const copy = document.implementation.createHTMLDocument().importNode(document.documentElement, true);
  for (const el of copy.querySelectorAll("input[type=password i]")) el.removeAttribute("value");
  return copy.outerHTML;
}"""
