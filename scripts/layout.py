#!/usr/bin/env python3
"""Writes layout.ld, which has the linker put side by side the functions that lathe runs together.

The kernel maps a program 64 KB at a time, so scattered functions bring in nearly all of the file.
This traces ordinary work with valgrind, and lists each function under the first stage that runs it.
The list is only a hint, but each function that it lacks maps more pages, so run this before a release.
"""

import argparse
import re
import ssl
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from racing.agents import KEY, PROJECT, Launch
from racing.messages import Call, Reply
from racing.model import Model
from racing.place import Place
from racing.terminal import Terminal

ANSWER = "# Done\n\nIt **works**:\n\n- see `a.rs`\n\n```rust\nfn main() {}\n```\n\n| a |\n|-|\n| ends |\n"
CALLS = [
    Call("Glob", {"pattern": "**/*.rs"}),
    Call("Grep", {"pattern": "fn \\w+"}),
    Call("Read", {"file_path": "a.rs"}),
    Call("Edit", {"file_path": "a.rs", "old_string": "old", "new_string": "new"}),
    Call("Write", {"file_path": "b.rs", "content": "fn other() {}\n"}),
    Call("Bash", {"command": "git status --short | head -5"}),
    Call("Bash", {"command": "mkdir -p out && cp -r *.rs out && cat out/*.rs && yes | head -c 3M"}),
]
WORK = [Reply(calls=[call]) for call in CALLS]


def model_that(first_replies: list[Reply]) -> Model:
    replies = iter(first_replies)
    return Model(lambda _: next(replies, Reply(ANSWER, piece=8)))


def environment(place: Place, url: str, **more: str) -> dict[str, str]:
    return Launch([], [], [], {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY, **more}).env(place)


def run_headless(command: list[str], place: Place, env: dict[str, str]) -> None:
    command = [*command, "-p", "Do it."]
    subprocess.run(command, cwd=place.repo, env=env, input=b"", capture_output=True, check=True)


def answering(command: list[str], place: Place) -> None:
    """What runs in the background may or may not finish before the reply."""
    for reply in (Reply(ANSWER), Reply(ANSWER, think=3), Reply(ANSWER)):
        with model_that([reply]) as model:
            run_headless(command, place, environment(place, model.url))


def over_https_with_settings(command: list[str], place: Place) -> None:
    certificate, key = place.root / "certificate.pem", place.root / "key.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=model"
    request += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], capture_output=True, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    place.write(place.home / ".config/lathe/config.toml", '[permissions]\nallow = ["Bash(make *)"]\n')
    model = model_that([])
    model.socket = tls.wrap_socket(model.socket, server_side=True)
    with model:
        url = model.url.replace("http", "https")
        run_headless(command, place, environment(place, url, SSL_CERT_FILE=str(certificate)))


def using_tools_and_resuming(command: list[str], place: Place) -> None:
    with model_that(WORK) as model:
        run_headless(command, place, environment(place, model.url))
        run_headless([*command, "--continue"], place, environment(place, model.url))


def in_the_terminal(command: list[str], place: Place) -> None:
    with model_that(WORK) as model, Terminal(place, command, environment(place, model.url)) as terminal:
        terminal.until_ready()
        terminal.type("\r")
        if not terminal.shows("ends", 120):
            raise TimeoutError("the answer was never drawn")
        terminal.type("/exit\r")
        terminal.until_closed()


STAGES = (answering, over_https_with_settings, using_tools_and_resuming, in_the_terminal)


def functions_run(stage: Callable[[list[str], Place], None], binary: Path) -> set[str]:
    with Place() as place:
        place.write(".gitignore", "/target\n*.log\n")
        place.write("AGENTS.md", "Run the tests.\n")
        place.write("a.rs", "fn old() {}\n")
        place.commit()
        trace = ["/usr/bin/valgrind", "-q", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
        trace.append(f"--callgrind-out-file={place.root}/trace.%p")
        stage([*trace, str(binary), "--permission-mode", "auto"], place)
        traces = "".join(path.read_text() for path in place.root.glob("trace.*"))
    symbols = re.findall(r"^fn=(_(?:ZN|R)[\w$.]+)", traces, re.MULTILINE)
    if not symbols:
        raise ValueError(f"{binary} has no symbols")
    return set(symbols)


def without_hash(symbol: str) -> str:
    """A pattern that holds with other dependencies or another compiler, where hashes differ."""
    return re.sub(r"(?<=17h)[0-9a-f]{16}E.*|(?<=Cs)[0-9A-Za-z]+(?=_)", "*", symbol)


def group(title: str, patterns: set[str]) -> list[str]:
    # The compiler numbers clashing names anew in each build.
    sections = {".text*." + re.sub(r"\.\d+$", "*", pattern) for pattern in patterns}
    return [f"/* {title} */", "*(", *sorted(sections), ")"]


def script_for(binary: Path) -> list[str]:
    symbols = subprocess.check_output(["nm", "--format=just-symbols", binary], text=True).split()
    copies = Counter(map(without_hash, symbols))
    # Only LLD knows this command, which keeps the list from GNU ld: that needs minutes to match it.
    lines = ["/* Written by layout.py, which says why. */", "OVERWRITE_SECTIONS { .text : {"]
    lines += ["/* the entry point, and assembly code */", "*(.text .text.main)"]
    listed: set[str] = set()
    for stage in STAGES:
        new = functions_run(stage, binary) - listed
        listed |= new
        # Only its hash tells a generic function's copy from the many that are never run.
        patterns = {symbol if copies[without_hash(symbol)] > 1 else without_hash(symbol) for symbol in new}
        lines += group(stage.__name__.replace("_", " "), patterns)
    lines += group("the helper process, which is not traced", {"*lathe_shell*"})
    generic = {pattern for pattern in map(without_hash, listed) if copies[pattern] > 1}
    lines += group("every copy of the generic functions above, in case their hashes have changed", generic)
    return [*lines, "/* everything else */", "*(.text.*)", "} }\n"]


@contextmanager
def traceable(binary: Path) -> Iterator[Path]:
    """A copy that starts its helper by the copy's own name, since /proc/self/exe would be valgrind."""
    itself = b"/proc/self/exe"
    descriptor, name = tempfile.mkstemp(prefix="l", dir="/tmp")
    try:
        assert len(name) == len(itself)
        with open(descriptor, "wb") as copy:
            copy.write(binary.read_bytes().replace(itself, name.encode()))
        Path(name).chmod(0o700)
        yield Path(name)
    finally:
        Path(name).unlink()


def build_with_symbols() -> Path:
    subprocess.check_call(
        ["cargo", "rustc", "--release", "--bin", "lathe", "--", "-Cstrip=none"], cwd=PROJECT
    )
    return PROJECT / "target/release/lathe"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", nargs="?", type=Path, help="a release build with symbols, if you have one")
    binary = (parser.parse_args().binary or build_with_symbols()).resolve()
    with traceable(binary) as copy:
        Path(__file__).with_suffix(".ld").write_text("\n".join(script_for(copy)))


if __name__ == "__main__":
    main()
