// Words from people and models go in through textContent and value alone, so they stay text.
const $ = (selector, within = document) => within.querySelector(selector);
const copy = (template) => $(template).content.firstElementChild.cloneNode(true);
const say = (text, className = "") => Object.assign($("#status"), { textContent: text, className });
const complain = (error) => say(error.message, "problem");
const read = (row) => ({ title: $("[name=title]", row).value, minutes: $("[name=minutes]", row).valueAsNumber });
const dialog = $("dialog");

async function call(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(`api/${path}`, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw Object.assign(new Error("The server cannot be reached. Try again."), { mendable: true });
  });
  const answer = await response.json().catch(() => ({ detail: "The server failed. Try again." }));
  if (!response.ok) throw Object.assign(new Error(answer.detail), { mendable: response.status === 422 });
  return answer;
}

// Actions run in turn, and each ends by drawing the list as the server has it.
let queue = Promise.resolve();
const pending = new Set();

function action(work, { once } = {}) {
  return (event) => {
    event?.preventDefault();
    if (pending.has(once)) return;
    if (once) pending.add(once);
    queue = queue.then(work).catch(complain).then(draw).catch(complain).then(() => pending.delete(once));
  };
}

async function draw() {
  const { tasks, splits, available } = await call("GET", "list");
  const focused = document.activeElement;
  $("#tasks").replaceChildren(...tasks.map((task) => taskRow(task, available)));
  $("#splits").replaceChildren(...splits.map(splitRow));
  if (!focused.isConnected) (document.getElementById(focused.id) ?? $("#status")).focus();
}

function taskRow(task, available) {
  const row = copy("#task");
  const times = task.put_off === 1 ? "once" : `${task.put_off} times`;
  $("h2", row).textContent = task.title;
  $("h2", row).id = `title-${task.id}`;
  $(".facts", row).textContent = `${task.minutes} minutes${task.put_off ? `, put off ${times}` : ""}`;
  $(".notes", row).textContent = task.notes;
  for (const button of row.querySelectorAll("button")) {
    button.id = `${button.name}-${task.id}`;
    button.setAttribute("aria-describedby", `title-${task.id}`);
  }
  $("[name=put-off]", row).onclick = action(() => call("POST", `tasks/${task.id}/put-off`));
  const finish = action(() => call("DELETE", `tasks/${task.id}`));
  // The second half of a double click would land on the task that has moved up.
  $("[name=finish]", row).onclick = (event) => event.detail > 1 || finish(event);
  $("[name=suggest]", row).onclick = action(() => suggest(task), { once: "suggest" });
  if (!(task.stuck && task.divisible && available)) $("[name=suggest]", row).remove();
  return row;
}

function splitRow({ run, pieces }) {
  const row = copy("#split");
  $("p", row).textContent = `Split into: ${pieces.map((piece) => piece.title).join(" · ")}`;
  $("button", row).id = `undo-${run}`;
  const undo = () => call("POST", `runs/${run}/undo`).then(() => say("The task is back as it was."));
  $("button", row).onclick = action(undo, { once: "undo" });
  return row;
}

function pieceRow({ title, minutes }) {
  const row = copy("#piece");
  $("[name=title]", row).value = title;
  $("[name=minutes]", row).value = minutes;
  return row;
}

// Edits that could not be accepted, by task. The next suggestion for the task starts from them.
const kept = new Map();

async function suggest(task) {
  say("Asking the model…");
  const { run, grant, pieces } = await call("POST", `tasks/${task.id}/suggest`);
  say("");
  $("#heading").textContent = `${task.title} (${task.minutes} minutes)`;
  $("#problem").textContent = kept.has(task.id) ? "These are the pieces as you left them." : "";
  $("#pieces").replaceChildren(...(kept.get(task.id) ?? pieces).map(pieceRow));
  $("#accept").onsubmit = action(() => accept(task, grant), { once: "accept" });
  $("#drop").onclick = dialog.oncancel = action(() => drop(task, run), { once: "drop" });
  dialog.showModal();
}

async function accept(task, grant) {
  const pieces = [...$("#pieces").children].map(read);
  try {
    await call("POST", `tasks/${task.id}/accept`, { grant, pieces });
    kept.delete(task.id);
    say(`“${task.title}” was replaced by its pieces.`);
  } catch (error) {
    // An edit that is refused leaves the grant open, so the person can mend it.
    if (error.mendable) return ($("#problem").textContent = error.message);
    kept.set(task.id, pieces);
    say(`${error.message} Your pieces are kept for the next time that you make room.`, "problem");
  }
  close();
}

async function drop(task, run) {
  kept.delete(task.id);
  close();
  // A suggestion that has expired needs no dropping.
  await call("POST", `runs/${run}/drop`).catch(() => {});
  say("The task stays as it is.");
}

function close() {
  dialog.close();
  $("#status").focus();
}

// A new task is sent at once, without waiting its turn behind the model.
$("#add").onsubmit = async (event) => {
  event.preventDefault();
  const form = event.target;
  const task = { ...read(form), notes: $("[name=notes]", form).value };
  form.reset();
  try {
    await call("POST", "tasks", task);
    await draw();
  } catch (error) {
    say(`“${task.title}” may not have been added. ${error.message}`, "problem");
    if (!$("[name=title]", form).value) for (const [name, value] of Object.entries(task)) form.elements[name].value = value;
  }
};

action(() => {})();
