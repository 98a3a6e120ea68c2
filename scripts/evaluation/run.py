"""One agent on one task, within the limits."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from .agents import Agent, Tally
from .tasks import Task


class ProviderError(Exception):
    pass


@dataclass(frozen=True)
class Limits:
    steps: int
    seconds: float


@dataclass(frozen=True)
class Result:
    task: str
    held_out: bool
    solved: bool
    ending: str
    steps: int
    input_tokens: int
    output_tokens: int
    tool_errors: int
    seconds: float
    load: float


def clean_env(home: Path) -> dict[str, str]:
    return {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1"}


def attempt(agent: Agent, task: Task, limits: Limits, scratch: Path, transcript: Path) -> Result:
    """Every task gets the same paths under `scratch`, so that a server can keep the prompt's start cached."""
    home, project = scratch / "home", scratch / "project"
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    env = clean_env(home)
    task.set_up(project, env)

    started = time.monotonic()
    agents_env = agent.prepare(home) | env | {"PWD": str(project)}
    tally, ending = _watch(agent, task.prompt, limits, project, agents_env, transcript)
    seconds = round(time.monotonic() - started, 1)
    if ending == "finished" and (tally.failure or not tally.steps):
        raise ProviderError(tally.failure or f"The model gave no reply. See {transcript}.")

    # What an agent said on its way is not an answer, but its changes count however it ended.
    solved = task.is_solved(project, tally.answer if ending == "finished" else "", env)
    counts = (tally.steps, tally.input_tokens, tally.output_tokens, tally.tool_errors)
    return Result(task.name, task.held_out, solved, ending, *counts, seconds, round(os.getloadavg()[0], 1))


def _watch(
    agent: Agent, prompt: str, limits: Limits, project: Path, env: dict[str, str], transcript: Path
) -> tuple[Tally, str]:
    tally, ending = Tally(limits.steps), "finished"
    with (
        transcript.open("w") as log,
        transcript.with_suffix(".stderr").open("w") as errors,
        subprocess.Popen(
            agent.command(prompt, limits.steps),
            cwd=project,
            env=env,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        ) as process,
    ):

        def stop(why: str) -> None:
            nonlocal ending
            ending = why
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        timer = threading.Timer(limits.seconds, stop, ["time limit"])
        timer.start()
        try:
            for line in process.stdout or ():
                log.write(line)
                with contextlib.suppress(json.JSONDecodeError):
                    agent.count(json.loads(line), tally)
                if tally.is_stopped:
                    stop("stopped")
                    break
        finally:
            timer.cancel()
            stop(ending)
    return tally, ending
