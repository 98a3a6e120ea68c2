"""The tasks: setting one up in a folder, and judging what was made of it."""

import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

CHECK_SECONDS = 20
CHECK_PRELUDE = """
import pathlib, sys
answer, changed = sys.stdin.read(), set(sys.argv[1:])
text = lambda path: pathlib.Path(path).read_text()
"""
# With a fixed author and date, a task is the same commit in every run.
COMMITTER = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in {
        "NAME": "Test",
        "EMAIL": "test@example.invalid",
        "DATE": "2020-01-01T00:00:00Z",
    }.items()
}


@dataclass(frozen=True)
class Task:
    name: str
    prompt: str
    files: dict[str, str]
    check: str
    solution: str
    held_out: bool = False

    def set_up(self, project: Path, env: dict[str, str]) -> None:
        shutil.rmtree(project, ignore_errors=True)
        for name, content in self.files.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(content)
        for arguments in (["init", "-qb", "main"], ["add", "-A"], ["commit", "-qm", "Start"]):
            subprocess.run(["git", *arguments], cwd=project, env=env | COMMITTER, check=True)

    def is_solved(self, project: Path, answer: str, env: dict[str, str]) -> bool:
        command = [sys.executable, "-c", CHECK_PRELUDE + self.check, *self._changed(project)]
        try:
            checked = subprocess.run(
                command,
                cwd=project,
                env=env,
                input=answer.encode(),
                capture_output=True,
                check=False,
                timeout=CHECK_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return False
        return checked.returncode == 0

    def has_a_sound_check(self, project: Path, env: dict[str, str]) -> bool:
        """Whether the check fails when nothing is done, and passes after the known solution."""
        self.set_up(project, env)
        if self.is_solved(project, "", env):
            return False
        answer = subprocess.check_output(["sh", "-c", self.solution], cwd=project, env=env, text=True)
        return self.is_solved(project, answer, env)

    def _changed(self, project: Path) -> set[str]:
        paths = (path.relative_to(project) for path in project.rglob("*") if path.is_file())
        now = {str(path): (project / path).read_bytes() for path in paths if path.parts[0] != ".git"}
        before = {name: content.encode() for name, content in self.files.items()}
        return {name for name, _ in now.items() ^ before.items()}


def load() -> list[Task]:
    return [
        Task(**table) for table in tomllib.loads(Path(__file__).with_name("tasks.toml").read_text())["task"]
    ]
