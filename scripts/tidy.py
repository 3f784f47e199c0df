"""tidy.py SOURCE...: runs every check of clang-tidy on each source. `build` must be configured, but need not be built.

Most of clang-tidy's time goes on headers. So the files that the build compiles as one unit are read twice:

- Joined, by the checks that match syntax. These then go through the headers once for the whole unit.
- Each alone, by the compiler, the static analyser and the checks that joining would mislead. This proves that the file
  has its own includes. It starts from a precompiled header, which holds only what the file includes anyway.
"""

import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
SCRATCH = BUILD / "lint"

# Versions before 22 also check every system header, which takes several times as long.
TIDY, CLANG = "clang-tidy-22", "clang++-22"
EXTRA_FLAGS = (f"-I{SCRATCH}", "-Wno-unknown-warning-option")

# In a unit, these would take one file's code for another's.
ALONE_ONLY = {
    "bugprone-exception-escape",
    "misc-unused-alias-decls",
    "misc-unused-using-decls",
    "readability-duplicate-include",
    "readability-inconsistent-declaration-parameter-name",
}

# These parts of the analyser only match syntax, and would read all of a precompiled header to do so.
JOINED_ONLY = "clang-analyzer-webkit.*"

# Roughly the time that a header takes to read. Any other counts as 1.
SLOW_HEADERS = {
    **dict.fromkeys(["<algorithm>", "<functional>", "<memory>", "<string>"], 6),
    **dict.fromkeys(["<chrono>", "<filesystem>", "<mutex>", "<thread>"], 10),
    **dict.fromkeys(["<gtest/gtest.h>", "<nlohmann/json.hpp>"], 50),
}
LEAST_SAVING = 20

Flags = tuple[str, ...]
Headers = frozenset[str]  # As #include spells them.


def units() -> dict[str, tuple[Flags, list[Path]]]:
    """The compiler's flags and the sources of each unit, by its path in the build."""
    targets = json.loads((BUILD / "meson-info/intro-targets.json").read_text())
    inputs = {Path(each["filename"][0]): each["target_sources"] for each in targets if each["type"] == "custom"}
    found = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        if (unit := BUILD / entry["file"]) in inputs:
            words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
            kept = [word for word in words if re.match(r"-(?!flto)(D|O|W|f|std|isystem|pthread|I\.\.$)", word)]
            found[entry["file"]] = tuple(kept), [Path(source) for source in inputs[unit][0]["sources"]]
    return found


@functools.cache
def includes_of(file: Path) -> Headers:
    """All that it includes, itself or through the project's headers. What follows a condition is left out."""
    unconditional = re.split(r"^#if", file.read_text(), flags=re.MULTILINE)[0]
    direct = re.findall(r'^#include (<.*?>|".*?\.hpp")', unconditional, re.MULTILINE)
    return frozenset(direct).union(*(includes_of(ROOT / name[1:-1]) for name in direct if name[0] == '"'))


def may_precompile(source: Path) -> Headers:
    """A source begins with its own header, if it has one. That too must get nothing which it does not include."""
    own = source.with_suffix(".hpp")
    return includes_of(source) & includes_of(own) if own.exists() else includes_of(source)


def share_headers(sources: list[Path]) -> dict[Headers, list[Path]]:
    """Groups the sources by headers to precompile for them. The empty set has those for which none would pay."""
    left = {source: may_precompile(source) for source in sources}
    groups = {}
    while left:
        choices = []
        for seed in sorted(frozenset().union(*left.values())):
            users = [source for source, headers in left.items() if seed in headers]
            common = frozenset.intersection(*(left[source] for source in users))
            time = sum(SLOW_HEADERS.get(name, 1) for name in common)
            if time * (len(users) - 2) >= LEAST_SAVING:
                choices.append((time, common, users))
        if not choices:
            break
        # The longest first, since a short one would take in every source and save each little.
        _, common, users = max(choices, key=lambda choice: choice[0] ** 2 * (len(choice[2]) - 2))
        groups[common] = users
        for source in users:
            del left[source]
    return groups | {frozenset(): list(left)}


def run(*command: str | Path) -> str:
    """Returns its complaints, if it fails."""
    done = subprocess.run(command, cwd=BUILD, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode == 0:
        return ""
    return re.sub(r"(?m)^.* generated\.\n", "", done.stdout) or f"{command[0]} ended with status {done.returncode}\n"


def tidy(file: Path, analysis: str, *words: str) -> str:
    flags = (*EXTRA_FLAGS, "-Xclang", "-analyzer-config", "-Xclang", analysis)
    return run(TIDY, "--quiet", *(f"--extra-arg={flag}" for flag in flags), file, *words)


def analysis_of(source: Path) -> str:
    """Unbounded, the analyser would take most of the time, inside libraries."""
    return "mode=shallow,max-nodes=30000" if source.is_relative_to(ROOT / "tests") else "max-nodes=30000"


def without(checks: set[str]) -> str:
    return "--checks=" + ",".join(f"-{check}" for check in sorted(checks))


def check_joined(name: str, flags: Flags, sources: list[Path]) -> str:
    """In one file, since some checks pass over what is included. The analyser follows no paths here."""
    lines = [(source, *line) for source in sources for line in enumerate(source.read_text().split("\n"), 1)]
    joined = SCRATCH / name  # Below the same settings as its sources.
    joined.parent.mkdir(parents=True, exist_ok=True)
    joined.write_text("\n".join(text for _, _, text in lines))
    said = tidy(joined, "max-nodes=1", without(ALONE_ONLY), "--", *flags)
    return re.sub(rf"{re.escape(str(joined))}:(\d+)", lambda at: "{}:{}".format(*lines[int(at[1]) - 1]), said)


def precompile(output: Path, flags: Flags, headers: Headers) -> str:
    header = output.with_suffix(".hpp")
    header.write_text("".join(f"#include {name}\n" for name in sorted(headers)))
    return run(CLANG, *flags, *EXTRA_FLAGS, "-fpch-instantiate-templates", "-xc++-header", header, "-o", output)


def check_alone(source: Path, flags: Flags, checks: str, prepared: Future[str] | None) -> str:
    if prepared and prepared.result():
        return ""  # Its precompiled header has failed, and says why.
    return tidy(source, analysis_of(source), checks, "--", *flags)


def main(sources: list[Path]) -> int:
    (SCRATCH / "tests").mkdir(parents=True, exist_ok=True)
    shutil.copy(ROOT / "tests/.clang-tidy", SCRATCH / "tests")
    enabled = subprocess.check_output([TIDY, "--list-checks"], cwd=ROOT, text=True).split(":", 1)[1].split()
    matchers = {check for check in enabled if not check.startswith("clang-analyzer-")}
    alone = without((matchers - ALONE_ONLY) | {JOINED_ONLY})

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = []
        by_flags: dict[Flags, list[Path]] = defaultdict(list)
        for name, (flags, members) in units().items():
            if wanted := [source for source in members if source in sources]:
                jobs.append(pool.submit(check_joined, name, flags, wanted))
                by_flags[flags] += wanted

        groups: list[tuple[Flags, list[Path], Future[str] | None]] = []
        for flags, members in by_flags.items():
            for headers, users in share_headers(members).items():
                if headers:
                    output = SCRATCH / f"{len(groups)}.pch"
                    jobs.append(pool.submit(precompile, output, flags, headers))
                    groups.append(((*flags, "-include-pch", str(output)), users, jobs[-1]))
                else:
                    groups.append((flags, users, None))

        for source in sorted(set(sources).difference(*by_flags.values())):
            jobs.append(pool.submit(tidy, source, analysis_of(source), "-p", str(BUILD)))
        for flags, users, prepared in groups:
            jobs += [pool.submit(check_alone, source, flags, alone, prepared) for source in users]

        for job in jobs:
            print(job.result(), end="", flush=True)
    return int(any(job.result() for job in jobs))


if __name__ == "__main__":
    sys.exit(main([Path(name).resolve() for name in sys.argv[1:]]))
