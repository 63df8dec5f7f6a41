// Written by `tenterhook install`, which also replaces and removes it.
//
// Has tenterhook's plugins rewrite the texts that a settings hook cannot replace. It decides nothing itself.
const LAUNCHER = '.local/share/tenterhook/hook'
const WITHHELD = '[Withheld: tenterhook could not screen this. The person can run `tenterhook doctor`.]'
const FILES = ['file', 'edited_text_file', 'mcp_resource', 'selected_lines_in_ide']
const TIMEOUT_MS = 600_000 // the most that is allowed. The command keeps its own deadline

// The settings entries' own commands, since their flags choose the plugins and the worker.
async function commands($, eventName) {
  const policy = await $.settings.read({ source: 'policy' })
  const locked = policy.strictPluginOnlyCustomization
  const onlyManaged = policy.allowManagedHooksOnly || locked === true || locked?.includes?.('hooks')
  const hooks = onlyManaged ? policy.hooks : await $.settings.read({ key: 'hooks' })
  const all = (hooks?.[eventName] ?? []).flatMap(group => group.hooks).map(handler => handler.command)
  const ours = all.filter(command => command?.includes(LAUNCHER))
  // Two entries that differ only in their names run the same plugins.
  return new Map(ours.map(command => [command.replace(/ --entry \S+/, ''), command])).values()
}

async function screen($, eventName, text, fields) {
  const { CLAUDE_PLUGIN_ROOT, CLAUDE_PLUGIN_DATA, ...env } = await $.process.hookEnv()
  const event = { hook_event_name: eventName, session_id: await $.session.id(), cwd: await $.session.cwd() }
  for (const command of await commands($, eventName)) {
    const stdin = JSON.stringify({ ...event, ...fields, tenterhook_mod: text })
    const { stdout } = await $.process.run(['/bin/sh', '-c', command], { env, stdin, timeoutMs: TIMEOUT_MS })
    const reply = JSON.parse(stdout)
    if (reply.screened !== true) throw new Error('tenterhook gave no answer')
    if (reply.message) await $.ui.log(reply.message)
    text = reply.text ?? text
  }
  return text
}

function screenFile($, text) {
  const path = text.match(/Called the Read tool with the following input: \{"file_path":("(?:[^"\\]|\\.)*")/)
  const tool_input = path ? { file_path: JSON.parse(path[1]) } : {}
  return screen($, 'PostToolUse', text, { tool_name: 'Read', tool_input })
}

const withContent = (e, content) => ({ ...e, message: { ...e.message, content } })
const withheld = e => withContent(e, [{ type: 'text', text: WITHHELD }])

export const register = on => {
  const screenedFiles = new Set() // between the two hooks that a file's text may meet

  // This ends before the settings hook starts, so that hook is given the new text.
  on('tool.run', async ($, e, next) => {
    const result = await next(e)
    if (!result.isError || !result.text) return result
    const { tool, tool_use_id, agentId, ...tool_input } = e
    const call = { tool_name: tool, tool_input, tool_use_id, agent_id: agentId }
    const text = await screen($, 'PostToolUseFailure', result.text, call)
    return text === result.text ? result : { deny: text }
  }).catch(() => ({ deny: WITHHELD }))

  // An @file, and the lines that the client sends when a file that was read changes.
  on('prompt.attachment', { type: FILES }, async ($, e, next) => {
    const text = await screenFile($, e.text)
    screenedFiles.add(text)
    return next({ ...e, text })
  }).catch(() => ({ text: WITHHELD }))

  // Under managed settings the client skips the hook above. This one cannot replace a text beside a picture.
  on('session.append', { door: 'attachment', message: { name: FILES } }, async ($, e, next) => {
    const texts = e.message.content.filter(block => block.type === 'text').map(block => block.text)
    const whole = texts.join('\n').replaceAll(/^<\/?system-reminder>$\n?/gm, '').trim()
    for (const text of screenedFiles) {
      if (text.trim() === whole && screenedFiles.delete(text)) return next(e)
    }
    const content = []
    for (const block of e.message.content) {
      content.push(block.type === 'text' ? { ...block, text: await screenFile($, block.text) } : block)
    }
    return next(withContent(e, content))
  }).catch(($, e, next) => next(withheld(e)))

  // The output of a `!command` that the person types.
  on('session.append', { door: 'command' }, async ($, e, next) => {
    const content = []
    for (const block of e.message.content) {
      const isOutput = block.type === 'text' && /^<bash-std(out|err)>/.test(block.text)
      const call = { tool_name: 'Bash', tool_input: {} }
      content.push(isOutput ? { ...block, text: await screen($, 'PostToolUse', block.text, call) } : block)
    }
    return next(withContent(e, content))
  }).catch(($, e, next) => next(withheld(e)))

  // If this fails, the settings hook still rejects a prompt that a plugin would rewrite.
  on('prompt.submit', async ($, e, next) => {
    if (e.command) return next(e) // a slash command's line cannot be replaced
    return next({ ...e, text: await screen($, 'UserPromptSubmit', e.text, {}) })
  }).catch(($, e, next) => next(e))
}
