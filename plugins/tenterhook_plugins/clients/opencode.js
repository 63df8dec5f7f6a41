import { isMainThread } from "node:worker_threads";

// It starts each refusal. opencode stores one as a failed call, which is no result to show the plugins.
const REFUSED = "[tenterhook] ";
const BEFORE_A_FILE = /^Called the Read tool with the following input: (?:\{"filePath":"([^"]*))?.*$/;
const BEFORE_A_COMMAND = "The following tool was executed by the user";

// opencode calls every export as a plugin, so this must be the only one.
export const Tenterhook = async ({ client, directory }) => {
  const sessions = new Map();
  const created = new Set();
  const stops = new Set(); // those being judged, which opencode does not wait for
  let isClosing = false;

  const tell = (message) => {
    if (!message) return;
    client.tui.showToast({ body: { message, variant: "warning", duration: 15_000 } }).catch(() => {});
    // The terminal interface runs plugins in a thread. Without it, nobody sees a toast.
    if (isMainThread && !process.argv.includes("--mini")) process.stderr.write(`${message}\n`);
  };

  /** A subagent has a session of its own. Plugins see it as an agent in the session at the `root`. */
  const sessionOf = async (id) => {
    if (!sessions.has(id)) {
      const { data } = await client.session.get({ path: { id }, throwOnError: true });
      const parent = data.parentID && (await sessionOf(data.parentID));
      const session = { id, root: parent?.root ?? id, calls: new Map(), failures: new Map(), notices: new Set() };
      if (!sessions.has(id)) sessions.set(id, session);
    }
    return sessions.get(id);
  };

  const isSubagent = (session) => session.id !== session.root;

  /**
   * Puts a session's notices in its conversation, since a toast fades and a refused call shows no reason.
   * An `ignored` part is shown, but not sent to the model. In mid-turn it would still start another step.
   */
  const postNotices = async (session) => {
    if (session.isWorking || !session.notices.size) return;
    const text = paragraphs(...session.notices);
    session.notices.clear();
    const parts = [{ ...textBlock(text), ignored: true, metadata: { tenterhook: "notice" } }];
    const body = { ...session.voice, noReply: true, parts };
    try {
      await client.session.prompt({ path: { id: session.id }, body });
    } catch {
      // The toast has said it, and the refusal stands.
    }
  };

  const tellRefusal = (session, reply) => {
    if (!reply.halt) tell(reply.shown); // `send` tells of a halt
    if (reply.shown) sessions.get(session.root).notices.add(REFUSED + reply.shown);
  };

  const send = async (occasion, session, event, fields) => {
    const agent = isSubagent(session) ? { agent_id: session.id, agent_type: session.voice?.agent } : {};
    const reply = await judge(occasion, event, { session_id: session.root, cwd: directory, ...agent, ...fields });
    tell(reply.message);
    if (reply.halt) tell(reply.shown);
    if (reply.halt && event.includes("ToolUse")) sessions.get(session.root).halted = true;
    return reply;
  };

  const callOf = async (tool_name, tool_use_id, tool_input) => {
    // An MCP tool is named SERVER_TOOL, and either part may hold an underscore.
    const servers = tool_name.includes("_") ? (await client.mcp.status({ throwOnError: true })).data : {};
    return { tool_name, tool_use_id, tool_input, mcp_servers: Object.keys(servers) };
  };

  /** What the model is told beside a result. */
  const remarksOn = (session, callID, reply) => {
    const before = session.calls.get(callID);
    session.calls.delete(callID);
    return paragraphs(before?.context, reply.reason, reply.context);
  };

  /** The prompt that sends an agent back to work, or nothing if it may stop. */
  const feedbackAtStop = async (occasion, session, event) => {
    const fields = { stop_hook_active: Boolean(session.sentBack), last_assistant_message: session.answer };
    const reply = await send(occasion, session, event, fields);
    session.sentBack = Boolean(reply.reason) && !reply.halt;
    if (!session.sentBack) return;
    session.objection = reply.shown;
    const part = { ...textBlock(paragraphs(reply.reason, reply.context)), metadata: { tenterhook: true } };
    // With no `agent`, opencode would go on as its default one, which may be allowed more.
    return { path: { id: session.id }, body: { ...session.voice, parts: [part] }, throwOnError: true };
  };

  const stop = async (occasion, session) => {
    const feedback = await feedbackAtStop(occasion, session, "Stop");
    if (feedback && !isClosing) await client.session.promptAsync(feedback);
  };

  /** opencode waits for no hook when a subagent stops, but it does for the one after its `task`. */
  const finishTask = async (result) => {
    const session = await sessionOf(result.metadata.sessionId);
    for (let occasion = result; !sessions.get(session.root).halted; occasion = {}) {
      const feedback = await feedbackAtStop(occasion, session, "SubagentStop");
      if (!feedback) break;
      const { data } = await client.session.prompt(feedback);
      if (data.info.error) throw new Error(`The subagent was sent back to work, and failed: ${data.info.error.name}`);
      result.output = result.output.replace(/(?<=<task_result>\n).*(?=\n<\/task_result>)/s, () => session.answer);
    }
  };

  /** A tool that throws gets no hook, so its error is judged on the way to the model, at every request. */
  const amendFailure = async (session, part) => {
    const { state, callID } = part;
    const isCutShort = state.metadata?.interrupted && typeof state.metadata.output === "string";
    const [holder, key] = isCutShort ? [state.metadata, "output"] : [state, "error"];
    if (!session.failures.has(part.id)) {
      if (!session.calls.has(callID) && state.error.startsWith(REFUSED)) return;
      const call = await callOf(part.tool, callID, state.input);
      const reply = await send(part, session, "PostToolUseFailure", { ...call, error: holder[key] });
      session.failures.set(part.id, { output: reply.output, remarks: remarksOn(session, callID, reply) });
    }
    const { output, remarks } = session.failures.get(part.id);
    holder[key] = paragraphs(output ?? holder[key], remarks);
  };

  const screened = async (part, session, tool, input, text) =>
    (await send(part, session, "PostToolUse", attached(tool, input, text))).output ?? text;

  /** An attached file, selection or resource is a text that opencode adds to the prompt. */
  const screenFiles = async (session, parts) => {
    let filePath;
    for (const part of parts.filter((part) => part.synthetic && part.text && !part.metadata?.isOurContext)) {
      const heading = part.text.match(BEFORE_A_FILE);
      if (!heading) part.text = await screened(part, session, "read", { filePath }, part.text);
      filePath = heading?.[1];
    }
  };

  /** No hook follows a `!command`, so its output is rewritten before the next request, and stored so. */
  const screenCommands = async (session, messages) => {
    const asks = messages.filter(({ parts }) => parts[0]?.synthetic && parts[0].text === BEFORE_A_COMMAND);
    const answers = messages.filter(({ info }) => asks.some((ask) => ask.info.id === info.parentID));
    for (const part of answers.flatMap(({ parts }) => parts)) {
      const { state } = part;
      if (part.tool !== "bash" || state.status !== "completed" || state.metadata.tenterhook) continue;
      state.output = await screened(part, session, "bash", state.input, state.output);
      state.metadata = { output: state.output, tenterhook: true };
      // The client that plugins get has no method for this route, but takes another URL for a PATCH.
      const url = `/session/${part.sessionID}/message/${part.messageID}/part/${part.id}`;
      await client.session.update({ url, body: part, throwOnError: true });
    }
  };

  return {
    // A slash command's template may hold commands, whose output is in its text by now.
    "command.execute.before": async ({ command, sessionID }, { parts }) => {
      const { data } = await client.command.list({ throwOnError: true });
      if (!String(data.find(({ name }) => name === command)?.template).includes("!`")) return;
      const session = await sessionOf(sessionID);
      for (const part of parts) {
        const key = part.type === "subtask" ? "prompt" : "text";
        if (part[key]) part[key] = await screened(part, session, "bash", { description: `/${command}` }, part[key]);
      }
    },

    "chat.message": async ({ sessionID }, prompt) => {
      const { message, parts } = prompt;
      if (parts.some((part) => part.metadata?.tenterhook === "notice")) return;
      const session = await sessionOf(sessionID);
      const { variant, ...model } = message.model;
      session.voice = { agent: message.agent, model, variant };
      if (!parts.some((part) => part.metadata?.tenterhook)) {
        if (!session.hasBegun) {
          session.hasBegun = true;
          const source = created.has(sessionID) ? "startup" : "resume";
          const event = isSubagent(session) ? "SubagentStart" : "SessionStart";
          session.untold = (await send(prompt, session, event, { source })).context;
        }
        await screenFiles(session, parts);
        if (session.answer === undefined) {
          // The first prompt also sends all before it for a title, which passes no other hook.
          const { data } = await client.session.messages({ path: { id: sessionID }, throwOnError: true });
          await screenCommands(session, data);
        }
        const texts = parts.filter((part) => part.type === "text");
        const typed = texts.filter((part) => !part.synthetic);
        const judged = typed.length ? typed : texts;
        const source = judged === typed || !texts.length ? "user" : "system";
        const reply = await send(prompt, session, "UserPromptSubmit", { prompt: textIn(judged), source });
        if (reply.reason) {
          tellRefusal(session, reply); // opencode shows only that there was an error
          await postNotices(sessions.get(session.root));
          throw new Error(reply.reason);
        }
        if (reply.prompt !== undefined) judged.forEach((part, index) => (part.text = index ? "" : reply.prompt));
        const context = paragraphs(session.untold, reply.context);
        if (context && parts.length) {
          const id = `${parts.at(-1).id}t`; // parts are sorted by id
          const metadata = { isOurContext: true }; // or a second copy of this file would take it for a file
          parts.push({ ...textBlock(context), synthetic: true, metadata, id, sessionID, messageID: message.id });
        }
        Object.assign(session, { untold: "", sentBack: false, halted: false });
      }
      Object.assign(session, { isWorking: true, answer: "" });
    },

    "tool.execute.before": async ({ tool, sessionID, callID }, call) => {
      const session = await sessionOf(sessionID);
      if (sessions.get(session.root).halted) throw new Error(`${REFUSED}A plugin has ended the turn.`);
      const reply = await send(call, session, "PreToolUse", await callOf(tool, callID, call.args));
      if (reply.reason) {
        tellRefusal(session, reply);
        throw new Error(REFUSED + paragraphs(reply.reason, reply.context));
      }
      if (reply.input) replaceFields(call.args, reply.input);
      session.calls.set(callID, { context: reply.context });
    },

    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      if (!result) return; // a command's subagent failed
      const session = await sessionOf(sessionID);
      if (tool === "task" && result.metadata?.sessionId && !result.metadata.background) await finishTask(result);
      const isMcp = Array.isArray(result.content);
      const text = isMcp ? textIn(result.content) : result.output;
      const hasFailed = result.isError || (tool === "bash" && result.metadata?.exit !== 0);
      const reply = await send(result, session, hasFailed ? "PostToolUseFailure" : "PostToolUse", {
        ...(await callOf(tool, callID, args)),
        [hasFailed ? "error" : "tool_response"]: text,
        exit_code: tool === "bash" ? result.metadata?.exit : undefined,
      });
      const remarks = remarksOn(session, callID, reply);
      if (isMcp) result.content = amended(result.content, reply.output, remarks);
      else result.output = paragraphs(reply.output ?? text, remarks);
      if (reply.output !== undefined) {
        delete result.attachments;
        delete result.structuredContent;
        if (result.metadata?.output) result.metadata.output = reply.output; // the copy that the person sees
      }
    },

    "experimental.chat.messages.transform": async (_, { messages }) => {
      if (!messages.length) return;
      const session = await sessionOf(messages[0].info.sessionID);
      await screenCommands(session, messages);
      for (const part of messages.flatMap((message) => message.parts)) {
        if (part.type === "tool" && part.state.status === "error") await amendFailure(session, part);
      }
      const root = sessions.get(session.root);
      if (root.halted && root.isWorking) {
        root.isWorking = false;
        await client.session.abort({ path: { id: root.id } });
      }
    },

    "experimental.text.complete": async ({ sessionID }, { text }) => {
      (await sessionOf(sessionID)).answer = text;
    },

    "experimental.session.compacting": async ({ sessionID }, occasion) => {
      const session = await sessionOf(sessionID);
      await send(occasion, session, "PreCompact", { trigger: session.isWorking ? "auto" : "manual" });
    },

    // An opencode that one of the agent's commands starts must not approve a call.
    "shell.env": async ({ callID }, { env }) => {
      if (callID) env.TENTERHOOK_IN_COMMAND = "1";
    },

    event: async ({ event: { type, properties } }) => {
      if (type === "session.created") created.add(properties.info.id);
      const session = sessions.get(properties?.sessionID);
      if (!session) return;
      if (type === "message.updated" && properties.info.role === "assistant") {
        session.hasFinished = Boolean(properties.info.finish) && !properties.info.error;
      } else if (type === "permission.asked") {
        const message = `opencode needs your permission to use ${properties.permission}`;
        await send(properties, session, "Notification", { message, notification_type: "permission_prompt" });
      } else if (type === "session.idle" && !isSubagent(session)) {
        const hasStopped = session.isWorking && session.hasFinished;
        session.isWorking = false;
        const stopping = postNotices(session)
          .then(() => hasStopped && stop(properties, session))
          .catch((error) => tell(failed("Stop", error).message));
        stops.add(stopping);
        await stopping;
        stops.delete(stopping);
      }
    },

    dispose: async () => {
      isClosing = true;
      await Promise.all(stops);
      for (const session of sessions.values()) {
        if (!session.hasBegun || isSubagent(session)) continue;
        if (session.sentBack) tell(`opencode is closing, though a plugin wants more work: ${session.objection}`);
        await send({}, session, "SessionEnd", {});
      }
    },
  };
};
