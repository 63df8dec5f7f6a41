#!/bin/sh
jq 'def mask: gsub("(?<key>password\"?\\s*[:=]\\s*\"?)[^\\s\",]+"; "\(.key)***"; "i");
  {hookSpecificOutput: {
    hookEventName: "PostToolUse",
    updatedMCPToolOutput: (.tool_response | walk(if type == "string" then mask else . end))
  }}'
