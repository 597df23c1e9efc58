// What one frame shows of a sign-in. It is given selectors, and never a secret.
selectors => {
  const json = value => JSON.stringify(value, function (key) { return this[key]; });
  const roots = [document];
  for (const root of roots) {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_ELEMENT);
    while (walker.nextNode()) if (walker.currentNode.shadowRoot) roots.push(walker.currentNode.shadowRoot);
  }
  const all = selector => roots.flatMap(root => [...root.querySelectorAll(selector)])
    .filter(element => element.checkVisibility({ visibilityProperty: true }));

  const shown = [];
  for (const selector of selectors) {
    try {
      if (all(selector).length) shown.push(selector);
    } catch {
      return json({ unreadable: selector });
    }
  }
  const passwords = all("input[type=password]");
  const captcha = all(`.g-recaptcha, .h-captcha, .cf-turnstile, #captcha, .captcha, input[name*=captcha i],
    img[src*=captcha i], iframe[src*=captcha i]:not([src*=invisible]), iframe[src*="challenges.cloudflare.com"]`);
  const seen = { shown, document: performance.timeOrigin, loading: document.readyState === "loading" };
  if (!passwords.length && !captcha.length) return json(seen);

  const beside = field => passwords.filter(other => other.form === field.form);
  const isNew = field => field.autocomplete.includes("new-password");
  const asking = passwords.filter(field => beside(field).length === 1 && !isNew(field));
  const prose = document.body?.innerText.length ?? 0;
  const ENTRANCE = /\b(log|sign)[ _-]?(in|on)\b/i, entrance = ENTRANCE.test(`${location.pathname} ${document.title}`);
  const others = all(`textarea, select, input:not([name*=captcha i], [type=password], [type=submit], [type=button],
    [type=checkbox], [type=image], [type=reset])`);
  const buttons = field => [...(field.form ?? field.getRootNode()).querySelectorAll("button, input[type=submit]")]
    .map(button => button.textContent || button.value).join(" ");
  // A form that saves, or that asks for more than a name beside the password, is about settings.
  const isSettings = field => !ENTRANCE.test(buttons(field)) && (others.filter(other => other.form === field.form).length > 1 ||
    /\b(save|update|apply|change|create|add|set|delete|remove|register)\b/i.test(buttons(field)));
  const exit = [...document.querySelectorAll("a, button, input[type=submit]")]
    .some(control => /^\s*(log|sign)[ -]?(out|off)\b/i.test(control.textContent || control.value || ""));
  return json({
    ...seen,
    captcha: captcha.length > 0,
    // A box at the side of a long page, or a CAPTCHA under a comment form, keeps nobody out.
    challenges: captcha.length > 0 && !exit && !passwords.length && prose < 600 && !others.length,
    password: passwords.length > 0,
    asks: !exit && asking.some(field => entrance || (!isSettings(field) && (prose < 1500 || field.closest(":modal")))),
    changes: passwords.length > 1 && passwords.every(field => beside(field).length > 1 && beside(field).some(isNew)),
  });
}
