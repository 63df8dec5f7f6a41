export default function (pi) {
  let untold = ""; // context that waits for the next run of the agent
  let halted = false;
  let sentBack = false;
  let dialogs = Promise.resolve();
  const contextOfCall = new Map();
  const commandOutputs = new Map();

  const tell = (ctx, text) => {
    if (text && ctx.hasUI) ctx.ui.notify(text, "warning");
    else if (text) process.stderr.write(`${text}\n`);
  };

  // pi makes one `ctx` for each event, and gives it to every extension.
  const send = async (ctx, event, fields, occasion = ctx) => {
    const session = ctx.sessionManager;
    const reply = await judge(occasion, event, {
      session_id: session.getSessionId(),
      transcript_path: session.getSessionFile(),
      cwd: ctx.cwd,
      can_ask: ctx.hasUI,
      ...fields,
    });
    tell(ctx, reply.message);
    if (reply.halt) tell(ctx, reply.shown);
    return reply;
  };

  const callOf = (event) => ({ tool_name: event.toolName, tool_use_id: event.toolCallId, tool_input: event.input });

  // A script's calls can come together, and pi shows one dialog at a time.
  const agrees = (ctx, reply) => {
    const ask = () => ctx.ui.confirm(reply.shown, reply.question, { signal: ctx.signal });
    dialogs = dialogs.then(ask).catch(() => false);
    return dialogs;
  };

  /** No event follows a `!command`, so its output is rewritten on each way that it has to a model. */
  const screenCommands = async (ctx, messages) => {
    for (const message of messages) {
      if (message?.role !== "bashExecution" || message.excludeFromContext || !message.output) continue;
      const key = `${message.timestamp} ${message.command}`;
      if (!commandOutputs.has(key)) {
        const fields = attached("bash", { command: message.command }, message.output);
        const reply = await send(ctx, "PostToolUse", fields, message).catch((error) => failed("PostToolUse", error));
        commandOutputs.set(key, reply.output);
      }
      message.output = commandOutputs.get(key) ?? message.output;
    }
  };

  pi.on("context", (event, ctx) => screenCommands(ctx, event.messages));

  pi.on("session_before_tree", async ({ preparation }, ctx) => {
    await screenCommands(ctx, preparation.entriesToSummarize.map((entry) => entry.message));
  });

  pi.on("session_start", async (event, ctx) => {
    const isResumed = ctx.sessionManager.getEntries().some((entry) => entry.type === "message");
    const source = isResumed ? "resume" : event.reason === "new" ? "clear" : "startup";
    untold = (await send(ctx, "SessionStart", { source })).context;
  });

  pi.on("input", async (event, ctx) => {
    let reply;
    try {
      const source = event.source === "extension" ? "extension" : "user";
      reply = await send(ctx, "UserPromptSubmit", { prompt: event.text, source });
    } catch (error) {
      reply = failed("UserPromptSubmit", error); // if we threw, pi would send the prompt
    }
    if (reply.reason) {
      if (!reply.halt) tell(ctx, reply.shown);
      return { action: "handled" };
    }
    sentBack = false;
    const text = reply.prompt ?? event.text;
    // A prompt that joins a running turn starts no run, so its context must go with it.
    if (event.streamingBehavior) return { action: "transform", text: paragraphs(text, reply.context) };
    untold = paragraphs(untold, reply.context);
    return { action: "transform", text };
  });

  pi.on("before_agent_start", () => {
    const content = untold;
    untold = "";
    if (content) return { message: { customType: "tenterhook", content, display: false } };
  });

  pi.on("agent_start", () => {
    halted = false;
  });

  pi.on("tool_call", async (event, ctx) => {
    if (halted) return { block: true, reason: "A plugin has ended the turn.", terminate: true };
    const reply = await send(ctx, "PreToolUse", callOf(event));
    halted ||= Boolean(reply.halt);
    if (reply.reason && !(reply.question && (await agrees(ctx, reply)) === true)) {
      const refusal = reply.question && "The person did not approve this call.";
      return { block: true, reason: paragraphs(reply.reason, refusal, reply.context), terminate: halted };
    }
    if (reply.input) replaceFields(event.input, reply.input);
    if (reply.context) contextOfCall.set(event.toolCallId, reply.context);
  });

  pi.on("tool_result", async (event, ctx) => {
    const name = event.isError ? "PostToolUseFailure" : "PostToolUse";
    let reply;
    try {
      const result = { [event.isError ? "error" : "tool_response"]: textIn(event.content) };
      if (["bash", "powershell"].includes(event.toolName)) result.exit_code = event.structuredContent?.exit_code;
      reply = await send(ctx, name, { ...callOf(event), ...result });
    } catch (error) {
      reply = failed(name, error); // if we threw, the model would get the original
    }
    halted ||= Boolean(reply.halt);
    const remarks = paragraphs(contextOfCall.get(event.toolCallId), reply.reason, reply.context);
    contextOfCall.delete(event.toolCallId);
    if (reply.output === undefined && !remarks) return;
    // Scripts read `structuredContent`, a second copy of the result, which pi drops unless it is returned.
    const structuredContent = reply.output === undefined ? event.structuredContent : undefined;
    return { content: amended(event.content, reply.output, remarks), structuredContent };
  });

  // `terminate` ends the turn only if every call of the batch was blocked with it.
  pi.on("turn_end", (event, ctx) => {
    if (halted) ctx.abort();
  });

  pi.on("agent_before_settle", async (event, ctx) => {
    if (halted || event.outcome !== "completed") return;
    const answer = event.context.contextMessages.findLast((message) => message.role === "assistant");
    const reply = await send(ctx, "Stop", {
      stop_hook_active: sentBack,
      last_assistant_message: textIn(answer?.content ?? []),
    });
    sentBack = Boolean(reply.reason) && !reply.halt;
    if (!sentBack) return;
    const content = paragraphs(reply.reason, reply.context);
    const feedback = { type: "custom_message", customType: "tenterhook", content, display: true };
    return { entries: [...event.entries, feedback], continue: true };
  });

  pi.on("session_before_compact", async (event, ctx) => {
    await screenCommands(ctx, [...event.preparation.messagesToSummarize, ...event.preparation.turnPrefixMessages]);
    await send(ctx, "PreCompact", { trigger: event.reason === "manual" ? "manual" : "auto" });
  });

  pi.on("ui_prompt_start", async (event, ctx) => {
    const notification_type = event.kind === "confirm" ? "permission_prompt" : "elicitation_dialog";
    await send(ctx, "Notification", { message: event.title ?? "pi is waiting for you", notification_type });
  });

  pi.on("session_shutdown", async (event, ctx) => {
    await send(ctx, "SessionEnd", { reason: event.reason === "new" ? "clear" : "other" });
  });
}
