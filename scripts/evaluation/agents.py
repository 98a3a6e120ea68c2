"""How to start each agent, and how to read the events that it prints.

Both are counted alike: a step is one finished reply of the model, and its tokens are the server's own
figures for that request, cached input included.
"""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

Event = dict[str, Any]


@dataclass
class Tally:
    most_steps: int
    steps: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    tool_errors: int = 0
    answer: str = ""
    # It has used its steps and their calls have run, or it gave up by itself.
    is_stopped: bool = False
    # Why the provider gave no reply. That says nothing about the agent, so it ends the evaluation.
    failure: str = ""


class Agent(Protocol):
    def prepare(self, home: Path) -> dict[str, str]:
        """Sets up an empty home folder, and returns the variables that the agent needs."""

    def command(self, prompt: str, steps: int) -> list[str]: ...

    def count(self, event: Event, tally: Tally) -> None: ...


@dataclass
class Lathe:
    program: str
    model: str | None

    def prepare(self, home: Path) -> dict[str, str]:
        """Providers and keys are the user's. Their instructions, memory and sessions stay out."""
        own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "lathe"
        (home / ".config/lathe").mkdir(parents=True)
        for name in ("config.toml", "credentials.toml"):
            if (own / name).exists():
                shutil.copy(own / name, home / ".config/lathe")
        return {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}

    def command(self, prompt: str, steps: int) -> list[str]:
        model = ["--model", self.model] if self.model else []
        limits = ["--permission-mode", "auto", "--max-turns", str(steps)]
        return [self.program, *model, *limits, "--output-format", "stream-json", "-p", prompt]

    def count(self, event: Event, tally: Tally) -> None:
        match event:
            case {"type": "status", "spend": {"requests": steps, "usage": usage}}:
                tally.steps = steps
                tally.input_tokens, tally.output_tokens = usage["input_tokens"], usage["output_tokens"]
            case {"type": "tool_ended", "outcome": "failed" | "refused"}:
                tally.tool_errors += 1
            case {"type": "turn_ended", "outcome": {"failed": why}}:
                tally.failure = why
            case {"type": "turn_ended", "outcome": {"stopped": _}}:
                tally.is_stopped = True
            case {"type": "turn_ended", "answer": answer}:
                tally.answer = answer
            case {"type": "result", "is_error": True, "num_turns": 0, "result": why}:
                tally.failure = tally.failure or why


@dataclass
class Pi:
    """The leanest other agent, on a Chat Completions server that needs no key."""

    program: str
    model: str
    base_url: str
    max_output: int

    def prepare(self, home: Path) -> dict[str, str]:
        provider = {"baseUrl": self.base_url, "api": "openai-completions", "apiKey": "none"}
        settings = {
            "providers": {"local": provider | {"models": [{"id": self.model, "maxTokens": self.max_output}]}}
        }
        (home / ".pi/agent").mkdir(parents=True)
        (home / ".pi/agent/models.json").write_text(json.dumps(settings))
        return {}

    def command(self, prompt: str, steps: int) -> list[str]:
        model = ["--provider", "local", "--model", self.model]
        return [self.program, *model, "--offline", "--mode", "json", "-p", prompt]

    def count(self, event: Event, tally: Tally) -> None:
        match event:
            case {"type": "message_end", "message": {"stopReason": "error", "errorMessage": why}}:
                tally.failure = why
            case {
                "type": "message_end",
                "message": {"role": "assistant", "usage": usage, "content": content},
            }:
                tally.steps += 1
                tally.input_tokens += usage["input"] + usage["cacheRead"] + usage["cacheWrite"]
                tally.output_tokens += usage["output"]
                tally.answer = "".join(block["text"] for block in content if block["type"] == "text")
                tally.failure = ""
            case {"type": "turn_end", "toolResults": [_, *_]}:
                tally.is_stopped = tally.steps >= tally.most_steps
            case {"type": "tool_execution_end", "isError": True}:
                tally.tool_errors += 1
