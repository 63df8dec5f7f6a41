import { spawn } from "node:child_process";

const PROTOCOL = 1;
const MAX_REPLY_CHARACTERS = 128e6;
const NO_ANSWER =
  "it gave no answer. If it is not on the PATH, the person must install it " +
  "(with pipx install or uv tool install, from where their team gets it) and restart this client";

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

/** The fields of a result that the person brought into the conversation: a file, or their own command's output. */
const attached = (tool_name, tool_input, tool_response) => ({ tool_name, tool_input, tool_response, attached: true });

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
