// What every page shares: times in the reader's zone, messages, and care before a step that is hard to take back.

const SPANS = [["d", 86400], ["h", 3600], ["min", 60]];

export function localise(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    const local = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    if ("ago" in time.dataset) time.title = local;
    else if (time.textContent.endsWith(" UTC")) [time.title, time.textContent] = [time.dateTime, local];
  }
}

export const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

export function notice(...parts) {
  const said = element("p", { className: "notice wait" });
  said.append(...parts);
  return said;
}

// Shows a message until it is closed, or has had its time. `steady` wraps each change to the page.
export function announce(place, message, steady) {
  const close = element("button", { className: "quiet", textContent: "Close" });
  const leave = () => steady(() => message.remove());
  close.onclick = leave;
  message.append(close);
  steady(() => {
    place.replaceChildren(message);
    place.scrollIntoView({ block: "nearest" });
  });
  const timer = setInterval(() => {
    if (message.matches(":focus-within")) return;
    clearInterval(timer);
    leave();
  }, 10_000);
}

function age() {
  for (const time of document.querySelectorAll("time[data-ago]")) {
    const seconds = (Date.now() - new Date(time.dateTime)) / 1000;
    const [unit, size] = SPANS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
    const span = unit && `${Math.floor(Math.abs(seconds) / size + 0.02)} ${unit}`;
    time.textContent = seconds >= 0 ? (span ? `${span} ago` : "just now") : `in ${span ?? "under a minute"}`;
  }
}

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// The second half of a double click may land on something that has only just come under the pointer.
document.addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && event.preventDefault());

// This turns a refused form's entry in the history into a plain visit, so that Back and Reload send nothing again.
history.replaceState(null, "", location.href);

localise(document);
setInterval(age, 30_000);
