// Written by `tenterhook install`, which also replaces and removes it.
//
// Has tenterhook's plugins rewrite the texts that a settings hook cannot replace. It decides nothing itself.
const LAUNCHER = '.local/share/tenterhook/hook'
const WITHHELD = '[Withheld: tenterhook could not screen this. The person can run `tenterhook doctor`.]'
const FILE_TEXTS = ['file', 'edited_text_file', 'mcp_resource', 'selected_lines_in_ide']
const FROM_THE_PERSON = ['composer', 'bridge', 'sdk']
const NO_TEXT = /\.(png|jpe?g|gif|webp|pdf)$/i
const TIMEOUT_MS = 600_000 // the most that is allowed. The command keeps its own deadline

// Lists the commands of our settings entries, since their flags choose the plugins and the worker.
async function commands($, eventName) {
  const policy = await $.settings.read({ source: 'policy' })
  const locked = policy.strictPluginOnlyCustomization
  const onlyManaged = policy.allowManagedHooksOnly || locked === true || locked?.includes?.('hooks')
  const hooks = onlyManaged ? policy.hooks : await $.settings.read({ key: 'hooks' })
  const handlers = (hooks?.[eventName] ?? []).flatMap(group => group.hooks)
  return new Set(handlers.map(handler => handler.command).filter(command => command?.includes(LAUNCHER)))
}

// Returns the text as the plugins rewrite it, and throws if they give no answer.
async function screen($, eventName, text, fields) {
  const event = { hook_event_name: eventName, session_id: await $.session.id(), cwd: await $.session.cwd() }
  for (const command of await commands($, eventName)) {
    const { CLAUDE_PLUGIN_ROOT, CLAUDE_PLUGIN_DATA, ...env } = await $.process.hookEnv()
    // That call makes a data folder for us, which would outlast an uninstall.
    const argv = ['/bin/sh', '-c', `rmdir "$1"; ${command}`, 'sh', CLAUDE_PLUGIN_DATA]
    const stdin = JSON.stringify({ ...event, ...fields, tenterhook_mod: text })
    const reply = JSON.parse((await $.process.run(argv, { env, stdin, timeoutMs: TIMEOUT_MS })).stdout)
    if (reply.screened !== true) throw new Error('tenterhook gave no answer')
    if (reply.message) await $.ui.log(reply.message)
    text = reply.text ?? text
  }
  return text
}

function screenFile($, text, file_path) {
  return screen($, 'PostToolUse', text, { tool_name: 'Read', tool_input: { file_path } })
}

const withContent = (e, content) => ({ ...e, message: { ...e.message, content } })

export const register = on => {
  // This ends before the settings hook starts, so that hook is given the new text.
  on('tool.run', async ($, e, next) => {
    const result = await next(e)
    if (!result.isError || !result.text) return result
    const { tool, tool_use_id, agentId, ...tool_input } = e
    const call = { tool_name: tool, tool_input, tool_use_id, agent_id: agentId }
    const text = await screen($, 'PostToolUseFailure', result.text, call)
    return text === result.text ? result : { deny: text }
  }).catch(() => ({ deny: WITHHELD }))

  // If this fails, the settings hook still rejects a prompt that a plugin would rewrite.
  on('prompt.submit', async ($, e, next) => {
    if (e.command) return next(e) // a slash command's line cannot be replaced
    const source = FROM_THE_PERSON.includes(e.origin.kind) ? 'user' : 'system'
    return next({ ...e, text: await screen($, 'UserPromptSubmit', e.text, { source }) })
  }).catch(($, e, next) => next(e))

  // In an organization's session, the client skips this hook and the next two.
  let seesAttachments = false
  on('classic.SessionStart', ($, e, next) => {
    seesAttachments = true
    return next(e)
  })

  // An @file, and the lines that the client sends when a file that was read changes.
  on('prompt.attachment', { type: FILE_TEXTS }, async ($, e, next) => {
    const path = e.text.match(/^Called the Read tool with the following input: \{"file_path":("(\\.|[^"\\])*")/)
    return next({ ...e, text: await screenFile($, e.text, path ? JSON.parse(path[1]) : undefined) })
  }).catch(() => ({ text: WITHHELD }))

  // The output of a `!command` that the person types.
  let command
  on('session.append', { door: 'command' }, async ($, e, next) => {
    const content = []
    for (const block of e.message.content) {
      const isOutput = block.type === 'text' && /^<bash-std(out|err)>/.test(block.text)
      command = block.text?.match(/^<bash-input>(.*)<\/bash-input>/s)?.[1] ?? command
      const call = { tool_name: 'Bash', tool_input: { command } }
      content.push(isOutput ? { ...block, text: await screen($, 'PostToolUse', block.text, call) } : block)
    }
    return next(withContent(e, content))
  }).catch(($, e, next) => next(withContent(e, [{ type: 'text', text: WITHHELD }])))

  // There, an @file is screened before the client reads it, and is not attached if a plugin rewrites it.
  on('prompt.mention', async ($, e, next) => {
    if (seesAttachments || NO_TEXT.test(e.path) || !(await $.fs.exists(e.path))) return next(e)
    const whole = await $.fs.read(e.path) // a secret may begin above the lines that are named
    const text = await screenFile($, whole, e.path)
    if (text === whole) return next(e)
    const lines = text.split('\n').slice((e.offset ?? 1) - 1).slice(0, e.limit).join('\n')
    return { type: null, context: [`The contents of @${e.mention}, as tenterhook's plugins left them:\n${lines}`] }
  }).catch(($, e, next) => (next.called ? next(e) : { type: null, context: [`@${e.mention}: ${WITHHELD}`] }))
}
