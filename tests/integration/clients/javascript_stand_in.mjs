// Plays one turn to a hook file, as opencode or pi would, and prints what got through.
const [host, path] = process.argv.slice(2);
const file = await import(path);
const leaks = (value) => JSON.stringify(value).includes("SECRET");

async function opencode() {
  let wentOn = false;
  const client = {
    tui: { showToast: async () => {} },
    session: {
      get: async () => ({ data: {} }),
      messages: async () => ({ data: [] }),
      promptAsync: async () => (wentOn = true),
    },
  };
  const hooks = await file.Tenterhook({ client, directory: process.cwd() });
  const passes = (name, ...given) => hooks[name](...given).then(() => true, () => false);
  const [sessionID, message] = ["s", { model: {} }];
  const call = { sessionID, tool: "bash", callID: "c", args: {} };
  const result = { output: "SECRET", metadata: { output: "SECRET", exit: 0 } };
  const parts = [{ type: "tool", tool: "read", state: { status: "error", error: "SECRET" } }];
  const prompted = await passes("chat.message", call, { message, parts: [{ type: "text", text: "Go." }] });
  await passes("chat.message", call, { message, parts: [{ metadata: { tenterhook: true } }] }); // a turn begins
  const ran = await passes("tool.execute.before", call, { args: {} });
  await hooks["tool.execute.after"](call, result);
  await hooks["experimental.chat.messages.transform"]({}, { messages: [{ info: { sessionID }, parts }] });
  for (const type of ["message.updated", "session.idle"]) {
    await hooks.event({ event: { type, properties: { sessionID, info: { role: "assistant", finish: "stop" } } } });
  }
  return { prompted, ran, leaked: leaks(result), errorLeaked: leaks(parts), wentOn };
}

async function pi() {
  const handlers = {};
  file.default({ on: (name, handler) => (handlers[name] = handler) });
  const sessionManager = { getSessionId: () => "s", getSessionFile: () => "" };
  const emit = (name, event) => handlers[name](event, { sessionManager, cwd: process.cwd() });
  const result = { toolName: "bash", content: [{ type: "text", text: "SECRET" }], structuredContent: "SECRET" };
  const settling = { outcome: "completed", entries: [], context: { contextMessages: [] } };
  return {
    prompted: (await emit("input", { text: "Go." })).action !== "handled",
    ran: !(await emit("tool_call", { toolName: "bash", input: {} }))?.block,
    leaked: leaks((await emit("tool_result", result)) ?? result),
    errorLeaked: leaks((await emit("tool_result", { ...result, isError: true })) ?? result),
    wentOn: Boolean((await emit("agent_before_settle", settling))?.continue),
  };
}

console.log(JSON.stringify(await { opencode, pi }[host]()));
