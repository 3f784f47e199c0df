"""Where the manual's examples run: an empty folder, the simulated driver, and the few programs that they may call."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from tests.gpu.cases.names import MAIN
from tests.support.host import write_host
from tests.support.launch import environment
from tests.support.paths import BUILD, COMMAND, PROGRAMS, ROOT

HERE = Path(__file__).parent
# Nothing that installs is among them, so such an example fails, and changes nothing, until it is marked.
TOOLS = ("cat", "chmod", "grep", "head", "ls", "mkdir", "sleep", "timeout")
PATIENCE = 120


class Desk:
    def __init__(self, root):
        self.folder, programs = root.resolve() / "work", root / "bin"
        self.folder.mkdir()
        programs.mkdir()

        (self.folder / "build").symlink_to(BUILD)
        for name in ("sim.py", "train.py"):
            shutil.copy(HERE / name, self.folder)

        # Installed and named as Warp is, so that reports tell it from the reader's own code.
        packages = root / "site-packages"
        (packages / "standin").mkdir(parents=True)
        shutil.copy(ROOT / "tests/programs/standin/binding.py", packages / "standin")
        shutil.copy(PROGRAMS / "libstandin.so", packages / "warp.so")

        (programs / "vramguard").symlink_to(COMMAND)
        for name in TOOLS:
            (programs / name).symlink_to(shutil.which(name))
        launchers = {name: [str(HERE / "launcher.py"), name] for name in ("torchrun", "srun")}
        for name, words in ({"python": [], "python3": []} | launchers).items():
            (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, *words])} "$@"\n')
            (programs / name).chmod(0o755)

        own = {"PATH": str(programs), "HOME": str(root), "SLURM_JOB_ID": "4242"}
        own["PYTHONUNBUFFERED"] = "1"  # Both streams in the order in which a terminal shows them.
        how = {"shim": False, "sim": "h100", "warp": MAIN, "package": True, "sysroot": write_host(root)}
        self._environment = environment(**how, env=own)
        for variable in ("PYTHONPATH", "LD_LIBRARY_PATH"):
            self._environment[variable] += f"{os.pathsep}{packages}"

    def run(self, example):
        """Returns what went wrong, or None."""
        status, said = self.execute(example)
        if status is None:
            trouble = "did not end"
        elif status != example.status:
            trouble = f"exited with {status}"
        elif "warning: VRAMGUARD_" in said:
            trouble = "has a wrong setting"
        elif not example.shows(said):
            trouble = "printed something other than the page shows"
        else:
            return None
        return f"{trouble}:\n{said[-3000:]}"

    def execute(self, example):
        """The exit status, or None after a timeout, and the output. Python is guarded, as the reader's would be."""
        if example.language == "python":
            command = [COMMAND, "run", "--", sys.executable, "-c", example.text]
        else:
            command = [shutil.which("bash"), "-euo", "pipefail", "-c", example.text]
        with (self.folder.parent / "output").open("w+", errors="replace") as output:
            how = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, "start_new_session": True}
            process = subprocess.Popen(command, cwd=self.folder, env=self._environment, **how)
            try:
                status = process.wait(PATIENCE)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                status = None
            output.seek(0)
            # The pages leave this machine's folders out of paths.
            return status, output.read().replace(f"{self.folder}/", "").replace(sys.executable, "python")
