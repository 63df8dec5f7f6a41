// Written by `tenterhook install`. You may add variables and flags to the commands. Change nothing else.
// Checksum of the code: 9a5df27f62dcc214
const HOOKS = {
  "Notification": {
    "command": "/opt/venv/bin/python -I -S /opt/venv/site-packages/tenterhook/_process/relay.py --host pi --entry user --client-pid=$PPID || true",
    "timeout": 60.0
  },
  "PostToolUse": {
    "command": "/opt/venv/bin/python -I -S /opt/venv/site-packages/tenterhook/_process/relay.py --host pi --entry user --client-pid=$PPID",
    "timeout": 3600
  },
  "PostToolUseFailure": {
    "command": "/opt/venv/bin/python -I -S /opt/venv/site-packages/tenterhook/_process/relay.py --host pi --entry user --client-pid=$PPID",
    "timeout": 3600
  },
  "PreCompact": {
    "command": "/opt/venv/bin/python -I -S /opt/venv/site-packages/tenterhook/_process/relay.py --host pi --entry user --client-pid=$PPID || true",
    "timeout": 60.0
  },
  "PreToolUse": {
    "command": "/opt/venv/bin/python -I -S /opt/venv/site-packages/tenterhook/_process/relay.py --host pi --entry user --client-pid=$PPID",
    "timeout": 60.0
  },
  "SessionEnd": {
    "command": "/opt/venv/bin/python -I -S /opt/venv/site-packages/tenterhook/_process/relay.py --host pi --entry user --client-pid=$PPID || true",
    "timeout": 60.0
  },
  "SessionStart": {
    "command": "/opt/venv/bin/python -I -S /opt/venv/site-packages/tenterhook/_process/relay.py --host pi --entry user --client-pid=$PPID || true",
    "timeout": 60.0
  },
  "Stop": {
    "command": "/opt/venv/bin/python -I -S /opt/venv/site-packages/tenterhook/_process/relay.py --host pi --entry user --client-pid=$PPID || true",
    "timeout": 3600
  },
  "UserPromptSubmit": {
    "command": "/opt/venv/bin/python -I -S /opt/venv/site-packages/tenterhook/_process/relay.py --host pi --entry user --client-pid=$PPID",
    "timeout": 60.0
  }
};

import { spawn } from "node:child_process";

const PROTOCOL = 1;
const MAX_REPLY_CHARACTERS = 128e6;
const NO_ANSWER =
  "it gave no answer. If it is not on the PATH, the person must install it " +
  "(pipx install tenterhook, or uv tool install tenterhook) and restart this client";

// Yours and the project's copy of this file share it: what the first one sent and heard about an occasion.
const heard = (globalThis[Symbol.for("tenterhook.heard.1")] ??= new WeakMap());

/**
 * Puts an event to tenterhook, and never rejects. The reply may have `reason`, `shown` (the reason, fit for a
 * terminal), `question`, `halt`, `context`, `message`, `input`, `output` and `prompt`.
 *
 * `occasion` is an object that the client gives to every copy of this file, for this event only.
 */
async function judge(occasion, event, fields) {
  try {
    const payload = JSON.stringify({ hook_event_name: event, ...fields });
    const first = heard.get(occasion)?.[event];
    if (!first) {
      const reply = call(event, fields.cwd, payload);
      heard.set(occasion, { ...heard.get(occasion), [event]: { payload, reply } });
      return await reply;
    }
    // Given the same bytes, tenterhook repeats its verdict, which the first copy has carried out already.
    const firstReply = await first.reply.catch(() => ({}));
    const reply = await call(event, fields.cwd, first.payload);
    if (verdict(reply) === verdict(firstReply)) return { context: reply.context, message: reply.message };
    return payload === first.payload ? reply : await call(event, fields.cwd, payload);
  } catch (error) {
    return failed(event, error);
  }
}

const verdict = ({ context, message, ...rest }) => JSON.stringify(rest);

async function call(event, cwd, payload) {
  const { status, stdout, stderr } = await run(HOOKS[event], cwd, payload);
  if (status !== 0) throw new Error(stderr.trim().slice(-1000) || `its command ended with ${status}`);
  if (!stdout.trim()) throw new Error(stderr.trim().slice(-1000) || NO_ANSWER);
  let reply;
  try {
    reply = JSON.parse(stdout);
  } catch {
    // The parser's message would quote the reply, which may hold a secret.
  }
  if (reply?.tenterhook !== PROTOCOL) throw new Error(reply?.systemMessage ?? "its reply is garbled");
  return reply;
}

function run({ command, timeout }, cwd, payload) {
  return new Promise((resolve, reject) => {
    // The shell's $PPID is this process, so a worker lasts as long as the client does.
    const child = spawn("/bin/sh", ["-c", command], { cwd });
    const printed = { stdout: "", stderr: "" };
    const giveUp = (error) => {
      clearTimeout(timer);
      reject(error);
      child.kill("SIGKILL");
      for (const stream of [child.stdin, child.stdout, child.stderr]) stream?.destroy();
    };
    const timer = setTimeout(() => giveUp(new Error(`no answer within ${timeout} s`)), timeout * 1000);
    child.on("error", giveUp).on("close", (status, signal) => {
      clearTimeout(timer);
      resolve({ status: status ?? signal, ...printed });
    });
    for (const name of Object.keys(printed)) {
      child[name].setEncoding("utf8").on("data", (text) => {
        printed[name] += text;
        if (printed[name].length > MAX_REPLY_CHARACTERS) giveUp(new Error("its reply is too long"));
      });
    }
    child.stdin.on("error", () => {}).end(payload); // if it reads nothing, its status tells why
  });
}

/** Without an answer, a prompt or a call is blocked, output is withheld, and the agent may stop. */
function failed(event, error) {
  const cause = String(error?.message ?? error).replace(/[^\P{C}\n]/gu, "?");
  const message = cause.startsWith("tenterhook failed")
    ? cause
    : `tenterhook failed: ${cause.replace(/\.$/, "")}. The person can run \`tenterhook doctor\`.`;
  if (event === "UserPromptSubmit" || event === "PreToolUse") return { reason: message, shown: message };
  return event.startsWith("PostToolUse") ? { output: `[Output withheld. ${message}]`, message } : { message };
}

const paragraphs = (...texts) => texts.filter(Boolean).join("\n\n");

/** Both clients go on using the object that they gave us. */
function replaceFields(target, source) {
  for (const key of Object.keys(target)) delete target[key];
  Object.assign(target, source);
}

const textBlock = (text) => ({ type: "text", text });

const textIn = (blocks) => paragraphs(...blocks.map((block) => block.text ?? block.resource?.text));

/** A result's blocks as the model is to get them. A rewrite takes the place of all, images too. */
function amended(blocks, output, remarks) {
  return [...(output === undefined ? blocks : [textBlock(output)]), ...(remarks ? [textBlock(remarks)] : [])];
}

export default function (pi) {
  let untold = ""; // context that waits for the next run of the agent
  let halted = false;
  let sentBack = false;
  let dialogs = Promise.resolve();
  const contextOfCall = new Map();

  const tell = (ctx, text) => {
    if (text && ctx.hasUI) ctx.ui.notify(text, "warning");
    else if (text) process.stderr.write(`${text}\n`);
  };

  // pi makes one `ctx` for each event, and gives it to every extension.
  const send = async (ctx, event, fields) => {
    const session = ctx.sessionManager;
    const reply = await judge(ctx, event, {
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
