// What a call on an element would touch, and what its form holds. `points` are offsets at which it would be pressed.
([ref, points]) => {
  const page = window[Symbol.for("checkrein")], target = page?.elements.get(ref);
  if (!target?.isConnected) return null;
  const el = target.closest("label")?.control ?? target, root = el.getRootNode();
  const sends = el => el.form && /^(submit|image)$/.test(el.type);
  const button = [el, el.closest("button"), ...el.querySelectorAll("button, input")].find(el => el && sends(el));
  const form = button?.form ?? el.form ?? el.closest("form"), link = el.closest("a[href], area[href]");
  // A field named `action` or `elements` hides the form's own property.
  const own = name => Reflect.get(HTMLFormElement.prototype, name, form);
  const fields = [...(form ? own("elements") : root.querySelectorAll("input, select, textarea"))];
  const value = el => /^(checkbox|radio)$/.test(el.type) ? (el.checked ? el.value : null)
    : el.selectedOptions ? [...el.selectedOptions].map(option => option.value).join("\n") : el.value;
  const scripted = name => /submit\(|__doPostBack/i.test(el.closest(`[${name}]`)?.getAttribute(name) ?? "");
  // Rails, Turbo and htmx say in the markup that a control sends.
  const declared = ["post", "put", "patch", "delete"].some(verb => el.closest(
    `:is(a, button):is([data-method=${verb} i], [data-turbo-method=${verb} i]), ` +
    `:is([hx-${verb}], [data-hx-${verb}]):not(form)`));
  const field = el.matches("input, select, textarea");
  const named = el => ({ ref: page.enrol(el), name: el.ariaLabel || el.textContent.trim() || el.alt || el.value || "" });

  // The middle of a control may be covered, belong to another one inside it, or lie outside its shape.
  const crowded = target instanceof SVGElement || !!target.shadowRoot ||
    [...target.querySelectorAll("*")].some(inner => page.controls.has(inner));
  if (points.length || crowded) target.scrollIntoViewIfNeeded();
  const box = target.getBoundingClientRect(), middle = [box.width / 2, box.height / 2];
  const topAt = ([x, y]) => target.getRootNode().elementFromPoint(box.x + x, box.y + y);
  const controlAt = point => {
    let hit = topAt(point);
    for (let inner; (inner = hit?.shadowRoot?.elementFromPoint(box.x + point[0], box.y + point[1])) && inner !== hit;) hit = inner;
    while (hit && !page.controls.has(hit) && hit !== target) hit = hit.assignedSlot ?? hit.parentNode ?? hit.host;
    return hit;
  };
  const shares = [0.5, 0.25, 0.75, 0.05, 0.95];
  const spots = shares.flatMap(down => shares.map(across => [box.width * across, box.height * down]));
  const hidden = topAt(middle) && !target.contains(topAt(middle));
  const free = (crowded || hidden) && spots.find(spot => controlAt(spot) === target);
  const point = points[0] ?? (free || (crowded ? middle : null));
  const top = topAt(point ?? middle);
  const touched = (points.length ? points : crowded && target.contains(top) ? [point] : []).map(controlAt);
  const byDefault = el.localName === "input" && form && !sends(el) &&
    [...root.querySelectorAll("button, input")].find(other => other.form === form && sends(other));
  return JSON.stringify({
    changed: page.changed,
    tag: el.localName,
    type: el.localName === "input" ? el.type : "",
    link: link ? URL.parse(link.getAttribute("href"), document.baseURI)?.href ?? "" : "",
    download: !!link?.hasAttribute("download"),
    action: button?.hasAttribute("formaction") ? button.formAction : form ? own("action") : "",
    method: button?.formMethod || (form ? own("method") : "post"),
    in_form: !!form,
    click_submits: !!button || scripted("onclick") || scripted("href") || declared,
    change_submits: field && (scripted("onchange") || scripted("oninput") || declared),
    disabled: el.matches(":disabled, [aria-disabled=true]"),
    inert: !!el.closest("[inert]") || (!!root.querySelector("dialog:modal") && !el.closest("dialog:modal")),
    editable: el.isContentEditable || el.matches(":read-write, input:is([type=range], [type=color])"),
    options: el.localName === "select" ? [...el.options].filter(o => !o.disabled).map(o => o.label) : null,
    multiple: !!el.multiple,
    point,
    middle,
    under_label: !!top && top !== target && top.closest("label")?.control === target,
    covered: !!top && !target.contains(top),
    into_frame: points.some(point => /^i?frame$/.test(topAt(point)?.localName)),
    touched: [...new Set([...touched, sends(el) && el])].filter(other => other && other !== target).map(named),
    default_button: byDefault ? named(byDefault) : null,
    values: [
      ...fields.filter(el => /^(input|select|textarea)$/.test(el.localName) && el.type !== "password")
        .map(el => [el.type, el.name, value(el)]).filter(([, , value]) => value !== null),
      ...[...(form ?? root).querySelectorAll("[contenteditable]")].map(el => ["text", "", el.innerText]),
    ],
  }, function (key) { return this[key]; });
}
