#!/bin/sh
jq -r .tool_input.command >>~/bash-commands.log
