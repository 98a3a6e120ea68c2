"""One step of work, as a call of whichever tools an agent offers."""

from racing.messages import Call, Json, Request

TOOL_NAMES = {
    "bash": ("bash", "shell", "exec_command", "shell_command", "run_shell_command"),
    "read": ("read", "read_file"),
    "edit": ("edit", "replace"),
    "grep": ("grep", "grep_search"),
}
PARAMETER_NAMES = {
    "command": ("command", "cmd"),
    "path": ("path", "file_path", "filePath"),
    "old": ("old_string", "oldString", "oldText"),
    "new": ("new_string", "newString", "newText"),
    "pattern": ("pattern",),
}
PATCH = "*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
AS_COMMAND = {"read": "cat {path}", "grep": "rg -n {pattern} .", "edit": f"apply_patch <<'E'\n{PATCH}\nE"}


def phrase(request: Request, action: str, **values: str) -> Call:
    """An agent that has no tool for `action` gets a shell command."""
    name = next((name for name in request.tools if name.lower() in TOOL_NAMES[action]), None)
    if name is None:
        return phrase(request, "bash", command=AS_COMMAND[action].format(**values))
    schema = request.tools[name]
    if action == "edit" and "block" in schema["properties"]:
        block = "<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE".format(**values)
        return Call(name, {"path": values["path"], "block": block})
    arguments = _fill(schema, values)
    if "yield_time_ms" in schema["properties"]:
        arguments |= {"yield_time_ms": 30000, "login": False}
    return Call(name, arguments)


def _fill(schema: Json, values: dict[str, str]) -> Json:
    known = schema["properties"]
    arguments: Json = {
        name: value for key, value in values.items() for name in PARAMETER_NAMES[key] if name in known
    }
    for name in set(schema.get("required", [])) - set(arguments):
        arguments[name] = [_fill(known[name]["items"], values)] if name == "edits" else "A step of the race"
    return arguments
