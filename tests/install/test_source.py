"""Installing from source, with pip and with Meson, and being told what the machine lacks."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.install import installation
from tests.install.installation import Installation, must, needed_by, pip_install, run
from tests.support.paths import BUILD, ROOT

pytestmark = [pytest.mark.unsanitized, installation.needs_build_tools]

MESON = (sys.executable, "-m", "mesonbuild.mesonmain")
TOOLS = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
# Each test gets a cache folder of its own, in which ccache would find nothing.
CCACHE = {"CCACHE_DIR": must("ccache", "--get-config", "cache_dir").strip()} if shutil.which("ccache") else {}


def repository_of_this_checkout(folder):
    """With the changes that are not committed yet."""
    names = must("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")
    for name in filter(lambda name: (ROOT / name).is_file(), names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    git = ("git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "--message", "All"]):
        must(*git, *words)
    return folder


def test_pip_installs_from_a_git_url_with_headers_from_pypi(tmp_path):
    url = "git+" + repository_of_this_checkout(tmp_path / "my repository").as_uri()
    scratch = tmp_path / "my scratch"
    scratch.mkdir()
    users_path = [folder for folder in os.get_exec_path() if not Path(folder).is_relative_to(ROOT)]
    env = CCACHE | {"TMPDIR": scratch, "PATH": os.pathsep.join(users_path)}
    installed = pip_install(tmp_path, "--verbose", url, env=env)
    assert re.search(rf"CUDA's headers are from {re.escape(str(scratch))}/.*/nvidia/cu13", installed.log)
    shutil.rmtree(tmp_path / "my repository")

    installation.check_main_job(installed)
    installation.check_a_grandchild_has_the_installed_files(installed)
    installation.check_report_names_functions(installed)
    installation.check_python_package(installed)


def test_meson_installs_a_command_that_finds_its_files(tmp_path):
    must(*MESON, "install", "-C", BUILD, "--no-rebuild", "--destdir", tmp_path / "my prefix", env=TOOLS)
    (command,) = tmp_path.glob("**/bin/vramguard")
    installed = Installation(command.parents[1])

    installation.check_main_job(installed)
    installation.check_a_grandchild_has_the_installed_files(installed)
    installation.check_report_names_functions(installed)
    installation.check_doctor_finds_the_shim(installed)
    offered = installed.guard("--", "printenv", "LD_LIBRARY_PATH").strip().split(":")[0]
    assert set(os.listdir(offered)) == {"libvramguard.so", "libvramguard-deaths.so", "sim"}
    assert needed_by(command) <= {"libc.so.6", "libm.so.6"}
    assert "Gabi Melman" in (installed.prefix / "share/doc/vramguard/THIRD-PARTY-LICENSES.txt").read_text()


def configure(folder, *options, meson=MESON, env=None):
    return run(*meson, "setup", folder / "build", ROOT, "-Dtests=false", *options, env=TOOLS | (env or {}))


def toolkit_of(folder, version):
    (folder / "include").mkdir(parents=True)
    (folder / "include/cuda.h").write_text(f"#define CUDA_VERSION {version}\n")
    (folder / "include/nvml.h").touch()
    return folder


def test_pkg_config_gives_a_prefix_and_a_toolkit_with_spaces_as_single_words(tmp_path):
    prefix, toolkit = tmp_path / "my prefix", toolkit_of(tmp_path / "my cuda", 13010)
    assert configure(tmp_path, f"--prefix={prefix}", "--libdir=lib", f"-Dtoolkit={toolkit}").returncode == 0
    flags = must("pkg-config", "--cflags", "--libs", tmp_path / "build/meson-private/vramguard-vmm.pc")
    assert set(shlex.split(flags)) == {
        f"-I{prefix}/include",
        f"-I{toolkit}/include",
        f"-L{prefix}/lib",
        "-lvramguard-vmm",
    }


def complaint_of(done):
    assert done.returncode != 0
    (line,) = set(re.findall(r"ERROR: Problem encountered: (.*)", done.stdout + done.stderr))
    return line


def test_a_toolkit_of_another_version_is_refused_by_name(tmp_path):
    toolkit = toolkit_of(tmp_path / "cuda-12", 12080)
    assert re.search(f"CUDA 13.*{re.escape(str(toolkit))}", complaint_of(configure(tmp_path, f"-Dtoolkit={toolkit}")))


def compiler_without(folder, *names):
    """Its copy of /usr/include lacks these."""
    (folder / "include").mkdir()
    for entry in Path("/usr/include").iterdir():
        if entry.name not in names:
            (folder / "include" / entry.name).symlink_to(entry)
    searched = re.findall(r"^ (/\S+)$", run("g++", "-E", "-v", "-xc++", os.devnull).stderr, re.MULTILINE)
    folders = [folder / "include" if path == "/usr/include" else path for path in searched]
    return {"CXX": shlex.join(["g++", "-nostdinc", *(f"-isystem{path}" for path in folders)])}


def test_pip_names_every_lacking_system_package_in_one_line(tmp_path):
    env = TOOLS | compiler_without(tmp_path, "CLI", "spdlog", "xxhash.h")
    done = run(sys.executable, "-m", "pip", "wheel", "--no-build-isolation", ROOT, cwd=tmp_path, env=env)
    assert complaint_of(done).endswith(": sudo apt-get install libcli11-dev libspdlog-dev libxxhash-dev")


def test_meson_names_the_compiler_and_the_python_packages_in_the_same_line(tmp_path):
    must(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    (packages,) = tmp_path.glob("env/lib/python*/site-packages")
    (packages / "mesonbuild").symlink_to(Path(sysconfig.get_path("purelib"), "mesonbuild"))
    python = tmp_path / "env/bin/python"
    line = complaint_of(configure(tmp_path, meson=(python, *MESON[1:]), env={"CXX": tmp_path / "absent"}))
    assert f": sudo apt-get install g++ && '{python}' -m pip install 'plotly==" in line
