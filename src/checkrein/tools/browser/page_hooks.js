// Runs before any script of a page. It notes which elements listen to the mouse, and what an input has left to do.
(() => {
  const LONGEST_DELAY = 1500, WORKER_DELAY = 150;
  const MOUSE = /^(click|dblclick|contextmenu|(mouse|pointer)(down|up|over|enter)|dragstart|drop)$/;
  const listeners = new WeakMap(), timers = new Set();
  const later = window.setTimeout;
  const byInput = () => window.event?.isTrusted && /click|key|input|change|submit|mouse|pointer|drop/.test(event.type);
  const after = (holder, name, note) => {
    if (holder) holder[name] = new Proxy(holder[name], {
      apply(plain, self, args) {
        const result = Reflect.apply(plain, self, args);
        note(self, args, result);
        return result;
      },
    });
  };
  // A dialog that is closing would still be read.
  const fadesOut = ({ transitionProperty, effect }) => transitionProperty === "opacity" &&
    effect.target.childElementCount > 0 && +effect.getKeyframes().pop().opacity === 0;
  const expect = (timer, delay) => {
    timers.add(timer);
    later(() => timers.delete(timer), delay);
  };

  after(EventTarget.prototype, "addEventListener", (target, [type]) => {
    if (target instanceof Element && MOUSE.test(type))
      listeners.set(target, (listeners.get(target) ?? new Set()).add(type));
  });
  after(window, "setTimeout", (_, [, delay = 0], timer) => byInput() && delay <= LONGEST_DELAY && expect(timer, delay));
  after(window, "clearTimeout", (_, [timer]) => timers.delete(timer));
  for (const kind of [window.Worker, window.ServiceWorker])
    after(kind?.prototype, "postMessage", () => byInput() && expect({}, WORKER_DELAY));

  Object.defineProperty(window, Symbol.for("checkrein.hooks"), {
    value: {
      listeners,
      async idle() {
        const pause = () => new Promise(done => later(done, 20)), end = performance.now() + LONGEST_DELAY;
        const busy = () => timers.size || window.jQuery?.timers?.length || document.getAnimations().some(fadesOut);
        if (!timers.size && !document.getAnimations().some(fadesOut)) return;
        while (busy() && performance.now() < end) await pause();
        await pause();
      },
    },
  });
})();
