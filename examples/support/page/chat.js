// The page draws the events of a reply. Whatever came from a model or a person is set as text, never as markup.

const $ = (id) => document.getElementById(id);
const OUTCOMES = {
  done: "Done.",
  failed: "It failed.",
  rejected: "Not allowed.",
  declined: "You said no.",
  withdrawn: "Withdrawn, and nothing was changed.",
  expired: "Nobody answered in time.",
  unknown: "We are checking whether it happened.",
};
const id = (localStorage.conversation ??= newId());
const drawn = new Map(); // The element of each text and of each call, by its id.
const said = new Set();
let reading = new AbortController();
let tour = [];

function newId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

/** Puts an element at the end, or in the place of the one that has this id. */
function place(key, made) {
  if (drawn.has(key)) drawn.get(key).replaceWith(made);
  else $("log").append(made);
  drawn.set(key, made);
}

function bubble(role, text) {
  $("log").append(element("span", "unseen", role === "user" ? "You:" : "Assistant:"), element("p", role, text));
  if (role === "user") said.add(text);
  return $("log").lastChild;
}

function card(event) {
  const made = element("div", "card");
  const what = event.preview ?? `${name(event.tool)}: ${JSON.stringify(event.args)}`;
  const state = element("p", "state", event.confirm ? "Shall we go ahead?" : "A supervisor is looking at this.");
  made.append(element("p", "what", what), state);
  if (!event.confirm) return made;
  const answers = made.appendChild(element("div", "answers"));
  for (const [label, confirmed] of [["Confirm", true], ["No", false]]) {
    const button = answers.appendChild(element("button", confirmed ? "primary" : "", label));
    // A card that appears under a finger must not take the second half of a double tap.
    button.disabled = true;
    setTimeout(() => (button.disabled = false), 500);
    button.onclick = () => {
      answers.remove();
      state.textContent = "One moment.";
      $("scroller").focus({ preventScroll: true });
      read(`confirmations/${event.approval}`, { confirmed });
    };
  }
  return made;
}

function name(tool) {
  return tool[0].toUpperCase() + tool.slice(1).replaceAll("_", " ");
}

function draw(event) {
  const before = drawn.get(event.part ?? event.call);
  if (event.type === "text" && event.withdrawn) {
    place(event.part, element("p", "step", "An unfinished answer was withdrawn."));
  } else if (event.type === "text") {
    if (!before) drawn.set(event.part, bubble("assistant", ""));
    drawn.get(event.part).append(event.text);
  } else if (event.type === "call") {
    place(event.call, element("p", "step", `${name(event.tool)}…`));
  } else if (event.type === "approval") {
    place(event.call, card(event));
  } else if (event.type === "result" && before?.matches(".card")) {
    before.querySelector(".answers")?.remove();
    before.querySelector(".state").textContent = OUTCOMES[event.status];
  } else if (event.type === "result") {
    place(event.call, element("p", "step", `${name(event.tool)}: ${OUTCOMES[event.status].toLowerCase()}`));
  } else if (event.type === "end" && !["done", "waiting"].includes(event.result.status)) {
    $("log").append(element("p", "step problem", event.result.reason));
  }
}

/** Follows the end of the conversation, unless the reader has scrolled up. */
function keepingUp(change, always = false) {
  const { scrollHeight, scrollTop, clientHeight } = $("scroller");
  change();
  if (always || scrollHeight - scrollTop - clientHeight < 120) $("scroller").scrollTop = $("scroller").scrollHeight;
}

function setBusy(busy) {
  const next = tour.find((line) => !said.has(line));
  keepingUp(() => {
    $("log").ariaBusy = $("send").hidden = busy;
    $("stop").hidden = !busy;
    $("hint").hidden = busy || !next || Boolean($("log").querySelector(".answers"));
    $("hint").textContent = `Try: ${next}`;
  });
  $("hint").onclick = () => send(next);
}

async function request(path, body, signal) {
  const sent = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`chat/conversations/${id}/${path}`, { ...sent, signal });
  if (response.ok) return response;
  throw Object.assign(new Error((await response.json()).error), { refused: response.status < 500 });
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done; ) {
    const frames = (rest + piece.value).split("\n\n");
    rest = frames.pop();
    yield* frames.filter((frame) => frame.startsWith("data: ")).map((frame) => JSON.parse(frame.slice(6)));
  }
}

/** Draws one reply. While a supervisor decides, it then waits quietly for the next. */
async function read(path, body, quietly = false) {
  reading.abort();
  const { signal } = (reading = new AbortController());
  setBusy(!quietly);
  try {
    const began = Date.now();
    let result;
    for await (const event of events(await request(path, body, signal))) {
      if (event.type === "error") throw new Error(event.error);
      if (!result) $("notice").textContent = "";
      keepingUp(() => draw(event));
      result = event.result;
      setBusy(!result);
    }
    if (result?.pending.some((one) => !one.confirm)) read(`reply?after=${result.reply}`, null, true);
    // The server ends a quiet wait after 20 seconds.
    else if (!result && quietly && Date.now() - began > 10_000) read(path, null, true);
    else if (!result) setTimeout(() => signal.aborted || load(), 1000);
  } catch (error) {
    if (signal.aborted) return;
    $("notice").textContent = error.refused ? error.message : "The connection is lost. Trying again…";
    if (error.refused && body?.message) $("message").value ||= body.message;
    // A message has a key and a confirmation an id, so sending either again does no harm.
    setTimeout(() => signal.aborted || load(error.refused ? null : body && [path, body]), error.refused ? 0 : 2000);
  }
}

/** Draws the conversation as the server has it, after sending again what may not have arrived. */
async function load(unsure) {
  let messages;
  try {
    if (unsure) await (await request(...unsure)).body.cancel();
    messages = await (await request("messages")).json();
  } catch (error) {
    $("notice").textContent = error.refused ? error.message : "The connection is lost. Trying again…";
    return void setTimeout(() => load(error.refused ? null : unsure), 2000);
  }
  const last = messages.at(-1);
  if ($("notice").textContent.startsWith("The connection")) $("notice").textContent = "";
  keepingUp(() => {
    $("log").replaceChildren();
    drawn.clear();
    said.clear();
    for (const message of messages) {
      if (message.role === "user") bubble("user", message.text);
      else if (message.status !== "running") message.events.forEach(draw);
    }
  });
  setBusy(false);
  if (last?.status === "running") read(`reply?after=${last.reply - 1}`);
  else if (waitsForSupervisor(messages)) read(`reply?after=${last.reply}`, null, true);
}

function waitsForSupervisor(messages) {
  const latest = new Map(messages.flatMap((message) => message.events).map((event) => [event.call, event]));
  const ended = ["cancelled", "expired", "rejected"].includes(messages.at(-1)?.status);
  return !ended && [...latest.values()].some((event) => event.type === "approval" && !event.confirm);
}

function send(message) {
  if (!message.trim() || $("send").hidden) return false;
  $("notice").textContent = "";
  keepingUp(() => bubble("user", message), true);
  read("messages", { message, key: newId() });
  return true;
}

$("composer").onsubmit = (event) => {
  event.preventDefault();
  if (send($("message").value)) $("message").value = "";
};
$("message").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("composer").requestSubmit();
};
$("stop").onclick = () => request("stop", {}).catch(() => {});
$("restart").onclick = () => {
  delete localStorage.conversation;
  location.reload();
};

tour = await (await fetch("welcome", { cache: "no-store" })).json();
await load();
