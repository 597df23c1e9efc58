// Follows the journal's stream of events, for a page that keeps itself up to date.

import { element } from "./console.js";

const live = document.getElementById("live");
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const signInLink = () => element("a", { href: location.href.split("#")[0], textContent: "Sign in again" });

// One request at a time, so that an older page is never merged over a newer one.
let queue = Promise.resolve();
export const inTurn = (work) => (queue = queue.then(work).catch(() => show(false)));

export async function load(url, options) {
  const response = await fetch(url, options);
  return [response, new DOMParser().parseFromString(await response.text(), "text/html")];
}

function show(current) {
  live.hidden = false;
  live.className = `badge ${current ? "good" : "wait"}`;
  live.textContent = current ? "Live" : "Reconnecting";
}

// `merge` is given the page afresh after each change, for as long as the badge is on the page.
export async function follow(merge) {
  let [connected, due, took, stream] = [false, false, 0, new AbortController()];

  // A busy journal never falls silent, so the slower the server answers, the longer the page waits to ask again.
  async function soon() {
    if (due || !live.isConnected) return;
    due = true;
    await pause(Math.min(100 + 5 * took, 5000));
    inTurn(async () => {
      const began = performance.now();
      due = false;
      const [response, page] = await load(location.href);
      if (!response.ok) throw new Error(response.statusText);
      await merge(page);
      if (!live.isConnected) stream.abort();
      if (connected) show(true);
      took = performance.now() - began;
    });
  }

  // A hidden tab lets go of its stream, since a browser allows only six connections to one host.
  document.addEventListener("visibilitychange", () => stream.abort());
  setInterval(soon, 60_000);

  while (live.isConnected) {
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
    stream = new AbortController();
    try {
      const response = await fetch(live.dataset.events, { signal: stream.signal });
      if (response.status === 401) return live.replaceWith(signInLink());
      if (!response.ok) throw new Error(response.statusText);
      show((connected = true));
      const reader = response.body.getReader();
      do soon();
      while (!(await reader.read()).done);
    } catch {
      // Whatever the fault, the cure is to connect again.
    }
    if (!stream.signal.aborted) {
      show((connected = false));
      await pause(3000);
    }
  }
}
