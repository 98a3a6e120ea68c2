#!/usr/bin/env bash
# A language server to which each line "BAD word" is an error, and each "ODD word" a warning.
# With `pull` it reports only when asked. It does not start while the project has a file named hold.
set -u
export LC_ALL=C
mode=${1:-push}
declare -A report_on

send() { printf 'Content-Length: %d\r\n\r\n%s' "${#1}" "$1"; }

# The value of a key in the message, if it holds no quote.
field() {
  local pattern="\"$1\":(\"([^\"]*)\"|([0-9]+))"
  [[ $message =~ $pattern ]] && printf %s "${BASH_REMATCH[2]}${BASH_REMATCH[3]}"
}

diagnose() {
  local number=0 all='' kind word
  local -A severity=([BAD]=1 [ODD]=2)
  while read -r kind word _; do
    if [[ $kind == BAD || $kind == ODD ]]; then
      all+=",{\"range\":{\"start\":{\"line\":$number}},\"severity\":${severity[$kind]},\"message\":\"no $word\"}"
    fi
    number=$((number + 1))
  done < <(printf '%b\n' "$(field text)")
  printf '[%s]' "${all#,}"
}

{ echo started >>"$PWD/server-wrote"; } 2>/dev/null
while [[ -e hold ]]; do sleep 0.05; done

while read -r _ length && read -r _; do
  read -r -n "${length%$'\r'}" message
  id=$(field id) uri=$(field uri)
  case $(field method) in
  initialize)
    [[ $mode == pull ]] && capabilities='"diagnosticProvider":{}' || capabilities=''
    send '{"id":"question","method":"workspace/configuration","params":{"items":[{}]}}'
    send "{\"id\":$id,\"result\":{\"capabilities\":{$capabilities}}}"
    ;;
  textDocument/didOpen | textDocument/didChange)
    report_on[$uri]=$(diagnose)
    params="{\"uri\":\"$uri\",\"version\":$(field version),\"diagnostics\":${report_on[$uri]}}"
    [[ $mode == pull ]] || send "{\"method\":\"textDocument/publishDiagnostics\",\"params\":$params}"
    ;;
  textDocument/diagnostic) send "{\"id\":$id,\"result\":{\"kind\":\"full\",\"items\":${report_on[$uri]}}}" ;;
  esac
done
