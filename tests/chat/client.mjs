// Drives a protocol's real client: each line of input is one step, and is answered with what the client then holds.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [protocol, modules] = process.argv.slice(2);
const require = createRequire(`${modules}/`);
let target;
const send = (url, options) =>
  fetch(url.replace("http://server", target.url), { ...options, headers: { ...options.headers, ...target.headers } });

function aiSdk() {
  const ai = require("ai");
  const state = {
    status: "ready",
    messages: [],
    pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
    replaceMessage: (index, message) => (state.messages = state.messages.with(index, structuredClone(message))),
    snapshot: structuredClone,
  };
  let finished = () => {};
  const chat = new (class extends ai.AbstractChat {})({
    id: "c-1",
    state,
    transport: new ai.DefaultChatTransport({ api: "http://server/ai-sdk", fetch: send }),
    sendAutomaticallyWhen: ai.lastAssistantMessageIsCompleteWithApprovalResponses,
    onFinish: () => finished(),
  });
  return {
    say: ({ text, file }) => {
      const files = file && [{ type: "file", mediaType: "image/png", filename: "label.png", url: `data:image/png;base64,${file}` }];
      return chat.sendMessage({ text, files });
    },
    answer: ({ approved }) => {
      const { id } = chat.lastMessage.parts.find((part) => part.state === "approval-requested").approval;
      return new Promise((resolve) => ((finished = resolve), chat.addToolApprovalResponse({ id, approved })));
    },
    leave: async ({ text }) => {
      const sent = chat.sendMessage({ text });
      while (!chat.lastMessage?.parts.some((part) => part.state === "streaming" && part.text)) await new Promise(setImmediate);
      await Promise.all([chat.stop(), sent]);
    },
    pickUp: () => chat.resumeStream(),
    retry: () => chat.regenerate(),
    reload: async () => {
      const messages = await (await send("http://server/ai-sdk/c-1/messages", {})).json();
      chat.messages = await ai.validateUIMessages({ messages });
    },
    held: () => ({
      error: chat.error?.message,
      asks: chat.lastMessage?.parts.filter((part) => part.state === "approval-requested").map((part) => part.approval.descriptor.preview),
      texts: chat.messages.flatMap(({ parts }) =>
        parts.filter((part) => part.type === "text" && !part.providerMetadata?.checkrein.withdrawn).map((part) => part.text),
      ),
      results: chat.messages.flatMap(({ parts }) =>
        parts.filter((part) => part.state?.startsWith("output")).map((part) => part.output?.status ?? part.errorText ?? "declined"),
      ),
    }),
  };
}

function agUi() {
  const { HttpAgent } = require("@ag-ui/client");
  const create = () => new HttpAgent({ url: "http://server/ag-ui", threadId: "c-1", fetch: send });
  let agent = create();
  let error;
  const run = (resume, more) => {
    error = undefined;
    const onRunErrorEvent = ({ event }) => void (error = event.message);
    return agent.runAgent({ resume }, { onRunErrorEvent, ...more }).catch((thrown) => (error = thrown.message));
  };
  const say = ({ text, file }, more) => {
    const image = { type: "image", source: { type: "data", value: file, mimeType: "image/png" }, metadata: { filename: "label.png" } };
    agent.addMessage({ id: crypto.randomUUID(), role: "user", content: file ? [{ type: "text", text }, image] : text });
    return run(agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "cancelled" })), more);
  };
  return {
    say,
    answer: (payload) => run([{ interruptId: agent.pendingInterrupts[0].id, status: "resolved", payload }]),
    leave: (message) => say(message, { onTextMessageContentEvent: () => agent.abortRun() }),
    pickUp: () => run(),
    reload: () => ((agent = create()), run()),
    held: () => ({
      error,
      asks: agent.pendingInterrupts.map((interrupt) => interrupt.message),
      texts: agent.messages.filter((one) => one.role !== "tool" && one.content).map(({ content }) => content[0].text ?? content),
      results: agent.messages.filter((one) => one.role === "tool").map(({ content }) => JSON.parse(content).status),
    }),
  };
}

const client = { "ai-sdk": aiSdk, "ag-ui": agUi }[protocol]();
for await (const line of createInterface({ input: process.stdin })) {
  const { step, server, ...given } = JSON.parse(line);
  target = server;
  await client[step](given);
  console.log(JSON.stringify(client.held()));
}
