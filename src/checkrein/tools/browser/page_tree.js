// One frame as a tree of its visible text and controls. It changes nothing in the page.
// A node has a `role`, and `children` that are nodes or text. A control also has a `ref`, which finds its element.
async () => {
  const hooks = window[Symbol.for("checkrein.hooks")];
  await hooks?.idle();
  const page = window[Symbol.for("checkrein")] ??= {
    refs: new WeakMap(),
    last: Math.floor(Math.random() * 1e6) * 1e6,
    enrol(el) {
      if (!this.refs.has(el)) this.refs.set(el, ++this.last);
      this.elements.set(this.refs.get(el), el);
      return this.refs.get(el);
    },
  };
  page.observer?.disconnect();
  page.observer = new MutationObserver(() => { page.changed = true; page.observer.disconnect(); });
  Object.assign(page, { changed: false, elements: new Map(), controls: new Set() });

  const SHORT = 500, MOST_SHAPES = 200;
  const words = list => new Set(list.split(" "));
  const FIELDS = words("textbox spinbutton slider combobox");
  const CONTROLS = words("textbox spinbutton slider combobox checkbox radio switch link button listbox option tab " +
    "treeitem menuitem menuitemcheckbox menuitemradio");
  const PARTS = words("row cell columnheader rowheader listitem article heading dialog alertdialog alert group " +
    "radiogroup img deletion menu");
  const SHAPES = words("circle ellipse rect line polyline polygon path text image use");
  const UNSEEN = words("head script style noscript template title desc defs");
  const ROLES = {
    __proto__: null, button: "button", summary: "button", textarea: "textbox", tr: "row", td: "cell", th: "cell",
    li: "listitem", article: "article", dialog: "dialog", img: "img", del: "deletion", s: "deletion", fieldset: "group",
    h1: "heading", h2: "heading", h3: "heading", h4: "heading", h5: "heading", h6: "heading",
    searchbox: "textbox", gridcell: "cell", image: "img",
  };
  const INPUTS = {
    __proto__: null, button: "button", submit: "button", reset: "button", image: "button", file: "button",
    checkbox: "checkbox", radio: "radio", range: "slider", number: "spinbutton",
  };
  const passwords = [], roots = [document], dialogs = [], popups = [], layers = new WeakSet();
  const clean = text => text.replace(/[\0-\x03\u200b\u00ad]/g, "");
  const squeeze = text => clean(text ?? "").replace(/\s+/g, " ").trim();
  const attribute = (el, name) => Element.prototype.getAttribute.call(el, name);
  let focused = document.hasFocus() ? document.activeElement : null, shapes = 0;
  while (focused?.shadowRoot?.activeElement) focused = focused.shadowRoot.activeElement;

  // What an element is

  const roleOf = (el, tag) => {
    const given = attribute(el, "role")?.trim().split(" ")[0];
    if (given && given !== "none" && given !== "presentation") {
      const role = /^(searchbox|gridcell|image)$/.test(given) ? ROLES[given] : given;
      if (CONTROLS.has(role) || (PARTS.has(role) && !/^(a|button|input)$/.test(tag))) return role;
    }
    if (tag === "input") return INPUTS[el.type] ?? (el.list ? "combobox" : "textbox");
    if (tag === "select") return el.multiple || el.size > 1 ? "listbox" : "combobox";
    if (tag === "a") return attribute(el, "href") === null ? "generic" : "link";
    if (el.isContentEditable) return "textbox";
    return ROLES[tag] ?? "generic";
  };

  // Code editors draw only the lines in view, so their text comes from their own objects where those can be reached.
  const editorText = el => {
    if (el.CodeMirror) return el.CodeMirror.getValue();
    const { classList } = el;
    if (classList.contains("ace_editor")) return el.env?.editor?.getValue();
    if (classList.contains("cm-content")) return (el.cmTile ?? el.cmView)?.view?.state.doc.toString();
    if (!classList.contains("monaco-editor") || !el.querySelector(".view-lines")) return undefined;
    return window.monaco?.editor.getEditors?.().find(editor => editor.getDomNode() === el)?.getValue() ??
      [...el.querySelectorAll(".view-line")].sort((a, b) => a.offsetTop - b.offsetTop)
        .map(line => line.textContent.replaceAll("\u00a0", " ")).join("\n");
  };

  const delegated = new Set();
  const noteDelegates = el => {
    for (const type of ["click", "dblclick", "mousedown", "contextmenu"])
      for (const { selector } of window.jQuery?._data?.(el, "events")?.[type] ?? []) {
        try {
          if (selector) for (const one of window.jQuery(selector, el).get()) delegated.add(one);
        } catch { /* Not a selector that this jQuery can search by. */ }
      }
  };
  // A framework's root listens to everything, on behalf of what is in it.
  const listens = el => delegated.has(el) || (hooks?.listeners.get(el)?.size ?? 9) < 9 ||
    !!(el.onclick || el.ondblclick || el.onmousedown || el.onmouseup || el.onpointerdown || el.oncontextmenu ||
      el.onmouseover || el.onmouseenter || el.ondrop) && !hooks?.listeners.has(el);

  // What it is called

  const drawn = (el, part) => {
    const { content, display } = getComputedStyle(el, part);
    return content[0] === '"' && display !== "none"
      ? /^"((?:[^"\\]|\\.)*)"/.exec(content)[1].replace(/\\a ?/g, " ").replace(/\\(.)/g, "$1").replace(/\p{Co}/gu, "")
      : "";
  };
  const labelText = (node, of) => node.nodeType === Node.TEXT_NODE ? node.data
    : node.nodeType !== Node.ELEMENT_NODE || node === of || /^(select|textarea|style|script)$/.test(node.localName) ? ""
    : attribute(node, "aria-label") ?? attribute(node, "alt") ??
      [...node.childNodes].map(child => labelText(child, of)).join("") + (/^(div|p|br)$/.test(node.localName) ? " " : "");
  const givenName = (el, tag) => {
    const ids = attribute(el, "aria-labelledby")?.split(/\s+/) ?? [];
    const from = labels => squeeze(labels.map(label => label ? labelText(label, el) : "").join(" "));
    const button = tag === "input" && /^(button|submit|reset|image)$/.test(el.type);
    return from(ids.map(id => el.getRootNode().getElementById(id))) || squeeze(attribute(el, "aria-label")) ||
      (button ? squeeze(el.alt || el.value) : "") || (labelled.has(el) ? from(labelled.get(el)) : "") ||
      (tag === "img" ? squeeze(el.alt) : "") ||
      (tag === "input" && { submit: "Submit", image: "Submit", reset: "Reset", file: "Choose File" }[el.type]) ||
      (el instanceof SVGElement ? squeeze(el.querySelector(":scope > title")?.textContent) : "");
  };
  // `labels` searches the whole document each time.
  const labelled = new Map();
  const noteLabels = root => {
    for (const label of root.querySelectorAll("label"))
      if (label.control) labelled.set(label.control, [...labelled.get(label.control) ?? [], label]);
  };
  const textOf = nodes => nodes.map(node => typeof node === "string" ? node
    : /^(listbox|menu)$/.test(node.role) ? "" : FIELDS.has(node.role) ? node.name ?? ""
    : node.name || node.text || textOf(node.children ?? [])).join(" ");

  const NO_HINT = new RegExp("^(ui|fa[srlb]?|bi|btn|button|icons?|svg|mui|css|js|root|default|state|corner|all|" +
    "widget|hover|focus|active|visible|small|medium|large|size|font|base|png|gif|jpe?g|.*\\d.*|.)$");
  const hintOf = (el, style) => {
    const file = address => /([\w-]+)\.\w+(?:["?#]|$)/.exec(address.startsWith("data:") ? "" : address)?.[1];
    const sources = [el, ...[...el.querySelectorAll("*")].slice(0, 3)].reverse().flatMap(one => [
      ...["data-icon", "data-testid", "name", "id", "class"].map(name => attribute(one, name)),
      one.localName === "use" ? one.href.baseVal.split("#")[1] : file(attribute(one, "src") ?? ""),
    ]);
    sources.push(file(style.backgroundImage.slice(0, 300)), file(style.content.slice(0, 300)));
    const found = sources.join(" ").replace(/([a-z])([A-Z])/g, "$1 $2").toLowerCase().split(/[^a-z\d]+/);
    const colour = el.childElementCount || /^rgba.*, 0\)$/.test(style.backgroundColor) ? [] : [style.backgroundColor];
    return [...[...new Set(found)].filter(word => word && !NO_HINT.test(word)).slice(0, 4), ...colour].join(" ");
  };

  // The walk

  const append = (out, text, style) => {
    const last = out[out.length - 1], kept = style.whiteSpaceCollapse;
    if (kept !== "collapse") {
      text = clean(kept === "preserve-breaks" ? text.replace(/[ \t]+/g, " ") : text);
      if (last?.exact) last.text += text;
      else out.push({ role: "text", exact: true, text });
    } else if (typeof last === "string") out[out.length - 1] += text;
    else out.push(text);
  };
  const tidy = nodes => nodes.map(node => typeof node === "string" ? squeeze(node)
    : node.exact && !/^\s|\s\s|[\n\t]/.test(node.text) ? squeeze(node.text) : node).filter(Boolean);
  const childrenOf = (el, tag) => {
    if (el.shadowRoot) {
      roots.push(el.shadowRoot);
      noteLabels(el.shadowRoot);
      return el.shadowRoot.childNodes;
    }
    if (tag === "details" && !el.open) return el.querySelectorAll(":scope > summary");
    return tag === "slot" && el.assignedNodes().length ? el.assignedNodes() : el.childNodes;
  };
  const isItem = (el, tag) => {
    const alike = other => other?.localName === tag && (tag === "span" || other.classList[0] === el.classList[0]);
    return /^(img|svg|li)$/.test(tag) || (!/^(p|h\d|br|b|em|strong|label|td|th)$/.test(tag) &&
      (alike(el.previousElementSibling) || alike(el.nextElementSibling) || (!el.firstChild && /^(i|span)$/.test(tag))));
  };

  const enrol = (el, node) => {
    page.controls.add(el);
    node.ref = page.enrol(el);
    if (el === focused || (node.editor && el.contains(focused))) node.active = true;
    return node;
  };
  const noteStates = (el, node) => {
    for (const state of ["checked", "pressed", "selected", "expanded", "required", "invalid"]) {
      const value = attribute(el, `aria-${state}`);
      if (value && value !== "false" && value !== "undefined") node[state] = value === "true" || value;
    }
    if (el.localName === "input" && (el.checked || el.indeterminate)) node.checked = el.indeterminate ? "mixed" : true;
    if (el.required === true) node.required = true;
    if (el.readOnly === true) node.readonly = true;
    if (el.localName === "summary" && el.parentElement.open) node.expanded = true;
    if (el.matches(":disabled") || el.closest("[aria-disabled=true]")) node.disabled = true;
  };
  const linkOf = el => {
    const href = attribute(el, "href"), url = URL.parse(href, document.baseURI), base = document.baseURI;
    if (!url || href.startsWith("data:")) return href.slice(0, 100);
    const short = [url.href.slice(base.length), url.pathname + url.search + url.hash];
    return short.find(one => URL.parse(one, base)?.href === url.href) ?? url.href;
  };
  const fill = (el, tag, node) => {
    if (tag === "select") {
      node.options = [...el.options].map(option => ({ name: squeeze(option.label), selected: option.selected }));
    } else if (el.type === "file") {
      if (el.files.length) node.text = [...el.files].map(file => file.name).join(", ");
    } else if (tag !== "input" || FIELDS.has(node.role)) {
      const secret = el.type === "password" || /password|one-time/.test(el.autocomplete);
      const text = clean(el.value ?? el.innerText.replace(/\n$/, ""));
      if (text) node.text = secret ? "(hidden)" : text;
      if (secret) node.secret = true;
    }
  };

  // `around` has the parent's `cursor`, and says whether it is `clickable`, in a `control`, `floating` or in an `svg`.
  const visit = (el, out, around) => {
    const tag = el instanceof HTMLFormElement ? "form" : el.localName;
    if (UNSEEN.has(tag)) return;
    if (tag === "input" && el.value && (el.type === "password" || /password|one-time/.test(el.autocomplete)))
      passwords.push(el.value);
    const style = getComputedStyle(el), { display, cursor, position } = style;
    if (display === "none") return;
    const visible = style.visibility === "visible", inline = display === "inline" || display === "contents";
    if (tag === "br") return style.whiteSpaceCollapse === "collapse" ? out.push({ role: "generic" }) : append(out, "\n", style);
    if (tag === "iframe" || tag === "frame") return visible && out.push({ role: "iframe", frame: page.enrol(el) });

    const code = editorText(el), role = code === undefined ? roleOf(el, tag) : "textbox", node = { role };
    const isControl = CONTROLS.has(role), isRoot = tag === "html" || tag === "body";
    const listening = !isRoot && listens(el);
    if (listening || isRoot) noteDelegates(el);
    const pointed = !isRoot && cursor !== around.cursor && /pointer|move|grab|resize|crosshair/.test(cursor);
    const handled = listening || pointed || attribute(el, "draggable") === "true" ||
      (!isRoot && +(attribute(el, "tabindex") ?? -1) >= 0 && !around.control);
    const floating = around.floating || position === "fixed" || position === "absolute";
    const svg = around.svg ?? (tag === "svg" ? el : null), controlsBefore = page.controls.size;

    let children = [];
    if (code !== undefined) {
      Object.assign(node, { editor: true, hint: "code editor" }, code && { text: clean(code) });
    } else if (/^(input|select|textarea)$/.test(tag) || el.isContentEditable) {
      fill(el, tag, node);
    } else if (style.contentVisibility !== "hidden" && !/^(canvas|video|audio|object)$/.test(tag)) {
      const control = around.control || (isControl && role !== "listbox" && role !== "combobox");
      const clickable = !control && tag !== "label" && (listening || pointed || around.clickable);
      const inner = { cursor, floating, svg, control, clickable };
      const say = text => visible && text && append(children, text, style);
      say(drawn(el, "::before"));
      for (const child of childrenOf(el, tag)) {
        if (child.nodeType === Node.TEXT_NODE) say(child.data);
        else if (child.nodeType === Node.ELEMENT_NODE) visit(child, children, inner);
      }
      say(drawn(el, "::after"));
      if (/^(progress|meter)$/.test(tag)) children = [`(${el.value} of ${el.max})`];
    }

    const holdsControls = page.controls.size > controlsBefore;
    const hasText = nodes => nodes.some(one => typeof one === "string" ? one.trim()
      : !(one.ref && !one.passive) && (one.text?.trim() || hasText(one.children ?? [])));
    const isShape = svg && SHAPES.has(tag);
    let acts = visible && isControl;
    if (visible && !isControl && style.pointerEvents !== "none") {
      if (tag === "label" && el.control) {
        acts = !el.control.checkVisibility({ visibilityProperty: true }) || (pointed && el.control.type === "submit");
        if (acts && /^(checkbox|radio)$/.test(el.control.type)) noteStates(el.control, Object.assign(node, { role: el.control.type }));
      } else if (isShape) {
        acts = (handled || (around.clickable && svg.clientWidth > 48)) && shapes++ < MOST_SHAPES;
      } else if (handled || tag === "canvas") {
        acts = !holdsControls || tag === "svg" || ((pointed || !listening) && hasText(children));
      } else if (around.clickable && !around.svg && isItem(el, tag)) {
        acts = !holdsControls || (/^(li|tr)$/.test(tag) && hasText(children));
      }
    }
    const box = acts && el.getBoundingClientRect();
    if (acts && el !== focused) {
      const decoy = attribute(el, "aria-hidden") === "true" && style.pointerEvents === "none";
      if (decoy) return;
      acts = isShape ? box.width + box.height > 0 : (box.width > 0 && box.height > 0) || (isControl && hasText(children));
    }

    if (acts) {
      children = tidy(children);
      const given = givenName(el, tag), content = squeeze(textOf(children)), isField = FIELDS.has(role);
      const name = given || (isField || role === "listbox" ? "" : content) || squeeze(attribute(el, "title")) ||
        squeeze(attribute(el, "placeholder")) ||
        (node.editor ? squeeze(attribute(el.querySelector("[aria-label]") ?? el, "aria-label")) : "");
      if (name) node.name = name;
      else node.hint ??= role === "listbox" ? "" : hintOf(el, style);
      if (isField && !("text" in node) && !node.options) {
        const value = attribute(el, "aria-valuetext") ?? attribute(el, "aria-valuenow") ?? content;
        if (value) node.text = value;
        children = holdsControls ? children.filter(function isLive(one) { return one.ref || one.children?.some(isLive); }) : [];
      }
      if (role === "slider") {
        const [least, most] = ["min", "max"].map(end => attribute(el, `aria-value${end}`) ?? attribute(el, end));
        node.hint = `${least ?? 0} to ${most ?? 100}`;
      }
      if (isShape || tag === "canvas" || (tag === "svg" && box.width > 48)) {
        const from = isShape ? svg.getBoundingClientRect() : box, round = Math.round;
        const paint = !isShape ? "" : attribute(el, "fill") ?? (style.fill === "none" ? style.stroke : style.fill);
        const where = isShape ? `at ${round(box.x - from.x)},${round(box.y - from.y)} ` : "";
        node.hint = `${paint} ${where}${round(box.width)}x${round(box.height)}`.trim();
        node.kind = tag === "text" ? "clickable" : tag;
      } else if (!CONTROLS.has(node.role)) {
        const plain = /^(span|a|div|b|i|u)$/.test(tag) && !el.childElementCount && attribute(el, "role") === null;
        node.kind = /^(row|cell|img)$/.test(role) ? role : plain ? "button" : "clickable";
      }
      if (role === "link" && attribute(el, "href") !== null) node.url = linkOf(el);
      noteStates(el, node);
      // Its name is its content, which is then shown in place of the name.
      if (!given && !isField && (holdsControls || content.length > SHORT || role === "row")) node.open = true;
      else if (!holdsControls && !isField && name.includes(content)) children = [];
      enrol(el, node);
    } else {
      const scrolls = !inline && !isRoot && /auto|scroll/.test(style.overflow) &&
        (el.scrollHeight > el.clientHeight + 1 || el.scrollWidth > el.clientWidth + 1);
      // These have a reference only to be scrolled, or to be sent keys.
      if (visible && (scrolls || (el === focused && !isRoot)))
        Object.assign(enrol(el, node), { kind: "area", passive: true, hint: scrolls ? "scrolls" : "" });
      if (isControl) {
        node.role = "generic";
        delete node.text;
        delete node.options;
      } else if (visible && (tag === "svg" || /^(img|(alert)?dialog|(radio)?group)$/.test(role))) {
        const name = givenName(el, tag);
        if (name) Object.assign(node, { name }, tag === "svg" && { role: "img" });
      }
      if (node.role === "generic" && !node.ref && !isShape && (inline || (display.startsWith("inline") && !floating))) {
        const gap = inline ? [] : [" "];
        for (const child of [...gap, ...children, ...gap]) {
          if (typeof child === "string") append(out, child, { whiteSpaceCollapse: "collapse" });
          else if (child.exact) append(out, child.text, { whiteSpaceCollapse: "preserve" });
          else out.push(child);
        }
        return;
      }
      children = tidy(children);
    }
    if (role === "heading") node.level = +(attribute(el, "aria-level") ?? tag[1]) || 2;
    if (children.length) node.children = children;
    else if (!node.ref && !node.name && role !== "cell") return inline || append(out, " ", { whiteSpaceCollapse: "collapse" });

    // What has opened over the page comes first, or a long page would hide it.
    const layer = floating && el.parentElement === document.body;
    if (layer) layers.add(el);
    const opened = layer && page.firstLayers && !page.firstLayers.has(el);
    if (/dialog$/.test(role) && (floating || attribute(el, "aria-modal") === "true")) dialogs.unshift(node);
    else if (opened) popups.unshift(node);
    else if (node.role === "generic" && !node.ref && children.length === 1 && children[0].role === "generic") out.push(children[0]);
    else out.push(node);
  };

  const tree = [];
  noteLabels(document);
  noteDelegates(document);
  if (document.documentElement) visit(document.documentElement, tree, {});
  page.firstLayers ??= layers;
  for (const root of roots)
    page.observer.observe(root, { subtree: true, childList: true, attributes: true, characterData: true });
  const read = { title: document.title, base: document.baseURI, passwords, tree: [...dialogs, ...popups, ...tidy(tree)] };
  return JSON.stringify(read, function (key) { return this[key]; });
}
