#!/usr/bin/env bash
# An MCP server on stdio, set up by the files of the folder that it is given:
#   tools.json, more.json   the tool list's pages, as JSON arrays
#   result.json             what the tool `canned` returns
#   hold                    tools/list is not answered while this exists
#   newest                  it speaks only the revision without `initialize`
# It adds its process id to `pids`, and each message that it gets to `log`.
cd "$1" || exit
echo $$ >>pids

answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
refuse() { printf '{"jsonrpc":"2.0","id":%s,"error":{"code":%s,"message":"%s"}}\n' "$id" "$1" "$2"; }
notify() { printf '{"jsonrpc":"2.0","method":"notifications/%s","params":%s}\n' "$1" "$2"; }
text() { answer "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }
field() { [[ $line =~ \"$1\":\"?([^\",\}]*) ]] && printf %s "${BASH_REMATCH[1]}"; }

about='"capabilities":{"tools":{"listChanged":true},"prompts":{},"resources":{}},"instructions":"Mind the stub."'
subscription='{}'

call() {
  case $1 in
    canned) answer "$(<result.json)" ;;
    variable) text "[${!2}]" ;;
    crash) echo 'out of cheese' >&2 && exit 3 ;;
    silent) ;;
    slow)
      for step in 1 2 3 4 5 6 7 8; do
        notify progress "{\"progressToken\":$(field progressToken),\"progress\":$step,\"total\":8}"
        sleep 0.3
      done
      text 'slow is done'
      ;;
    grow)
      echo '[{"name":"newcomer","inputSchema":{"type":"object"}}]' >more.json
      notify tools/list_changed "$subscription"
      text grown
      ;;
    ask)
      form='{"type":"object","properties":{"size":{"type":"integer"}},"required":["size"]}'
      printf '{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{"message":"Which size?","requestedSchema":%s}}\n' "$form"
      read -r line
      text "$(field action) $(field size)"
      ;;
    *) text "$1 got $2" ;;
  esac
}

echo 'Starting up: a line that is no JSON'
while read -r line; do
  printf '%s\n' "$line" >>log
  id=$(field id)
  [[ $line =~ \"name\":\"([^\"]*)\"(,\"arguments\"|\}\}$) ]] && name=${BASH_REMATCH[1]}
  case $(field method) in
    initialize)
      [[ -e newest ]] && refuse -32601 'No such method' && continue
      answer "{\"protocolVersion\":\"2025-06-18\",\"serverInfo\":{\"name\":\"stub\",\"version\":\"1\"},$about}"
      ;;
    server/discover)
      answer "{\"resultType\":\"complete\",\"supportedVersions\":[\"2026-07-28\"],\"ttlMs\":0,\"cacheScope\":\"private\",$about}"
      ;;
    subscriptions/listen)
      meta="\"_meta\":{\"io.modelcontextprotocol/subscriptionId\":$id}"
      subscription="{$meta}"
      notify subscriptions/acknowledged "{$meta,\"notifications\":{\"toolsListChanged\":true}}"
      ;;
    tools/list)
      while [[ -e hold ]]; do sleep 0.02; done
      if [[ $line == *'"cursor"'* ]]; then
        answer "{\"tools\":$(<more.json)}"
      elif [[ -e more.json ]]; then
        answer "{\"tools\":$(<tools.json),\"nextCursor\":\"2\"}"
      else
        answer "{\"tools\":$(<tools.json)}"
      fi
      ;;
    tools/call) call "$name" "$(field text)" ;;
    prompts/list) answer '{"prompts":[{"name":"greet","description":"Says hello","arguments":[{"name":"who","required":true}]}]}' ;;
    prompts/get) answer "{\"messages\":[{\"role\":\"user\",\"content\":{\"type\":\"text\",\"text\":\"Greet $(field who) warmly.\"}}]}" ;;
    resources/list) answer '{"resources":[{"uri":"memo://plan","name":"The plan"}]}' ;;
    resources/read)
      [[ $(field uri) == memo://plan ]] || { refuse -32002 'No such memo' && continue; }
      answer '{"contents":[{"uri":"memo://plan","text":"Ship on Friday."}]}'
      ;;
    notifications/*) ;;
    *) refuse -32601 'No such method' ;;
  esac
done
