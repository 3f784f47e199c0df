"""vramguard sweep, on the simulated driver."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import command
from tests.support.command import read_record, vramguard
from tests.support.launch import environment, run
from tests.support.paths import COMMAND, PROGRAMS, ROOT

pytestmark = pytest.mark.unsanitized

SIM = ("--sim", "l4:1GiB")
PLANTED = (sys.executable, ROOT / "tests/programs/planted_faults.py")
GRADES = {
    "falls_back": "completed",
    "raises": "clean-error",
    "miscounts": "wrong-result",
    "writes_through_null": "context-lost",
    "hides_a_lost_context": "context-lost",
    "aborts": "crashed",
    "hangs": "hung",
}


def sweep(*words, **how):
    return command.sweep(*SIM, *words, **how)


def is_alive(pid):
    return Path(f"/proc/{pid}").exists()


def test_it_catches_a_planted_fault_of_each_kind(tmp_path):
    pids, junit = tmp_path / "pids", tmp_path / "junit.xml"
    done = sweep("-j", 3, "--timeout", 8, "--junit", junit, "--", *PLANTED, *GRADES, env={"PIDS": str(pids)})
    assert (done.returncode, done.outcomes) == (1, list(GRADES.values()))
    assert (done.result["format"], done.result["simulated"], done.result["output_varies"]) == (1, True, False)
    assert all(f"in {name}" in site["stack"][-2] for name, site in zip(GRADES, done.sites, strict=True))
    assert "it printed 'sum 0' where the clean run printed 'sum 42'" in done.stderr
    assert "7 sites, on the simulated driver: 1 completed, 1 clean-error, 1 wrong-result, 2 context-lost" in done.stderr
    assert not any(map(is_alive, pids.read_text().split()))

    suite = ElementTree.parse(junit).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("7", "5")
    assert [failure.get("type") for failure in suite.iter("failure")] == list(GRADES.values())[2:]


def test_a_bad_site_comes_with_its_stack_and_a_command_that_reproduces_it():
    program = (*PLANTED, "raises", "miscounts")
    done = vramguard("sweep", *SIM, "--no-guard", "--loan", 0, "--", "env", "WORD=it's $HOME", *program)
    assert "planted_faults.py:" in done.stdout.partition("Stack:")[2]
    (line,) = [line.partition("Reproduce: ")[2] for line in done.stdout.splitlines() if "Reproduce: " in line]
    assert " run --no-guard --loan 0 --sim l4:1GiB --fail-at @" in line
    assert run("sh", "-c", line, shim=False).stdout == "sum 0\ntotal 7\n"


def test_a_good_program_passes_and_stay_full_is_harder():
    done = sweep("--", *PLANTED, "falls_back")
    assert (done.returncode, done.outcomes) == (0, ["completed"])
    assert "Compared: 1 line of standard output, and no file" in done.stderr
    assert sweep("--stay-full", "--", *PLANTED, "falls_back").outcomes == ["clean-error"]


@pytest.mark.parametrize(
    ("fault", "outcome", "failures"),
    [
        ("retries", "clean-error", 2),
        ("retries_on_other_lines", "wrong-result", 3),
        ("retries_in_a_loop", "wrong-result", 16),
        ("retries_in_a_long_loop", "wrong-result", 32),
        ("backs_off", "wrong-result", 4),
        ("miscounts_over_a_framework_that_backs_off", "wrong-result", 2),
        ("miscounts_over_a_framework", "wrong-result", 3),
        ("recovers_over_a_framework", "completed", 3),
    ],
)
def test_a_site_stays_full_through_retries(fault, outcome, failures):
    (site,) = sweep("--", *PLANTED, fault).sites
    assert (site["outcome"], site["reproduce"].partition("--fail-at")[2].count("@")) == (outcome, failures)
    assert ("sum 0" in run("sh", "-c", site["reproduce"], shim=False).stdout) == (outcome == "wrong-result")
    assert vramguard("run", *SIM, "--fail-at", site["site"], "--", *PLANTED, fault).stdout.count("sum 0") == 0


def test_a_program_that_retries_for_ever_hangs():
    assert sweep("--timeout", 8, "--", *PLANTED, "retries_for_ever").outcomes == ["hung"]


def test_the_next_site_is_no_retry():
    assert sweep("--", *PLANTED, "falls_back", "miscounts", "raises").outcomes == [
        "completed",
        "wrong-result",
        "clean-error",
    ]


def test_a_graph_that_takes_memory_is_a_site():
    done = sweep("--", *PLANTED, "retries_a_graph", "never_launches_a_graph", "aborts_without_a_graph")
    assert (done.outcomes, done.result["not_reached"]) == (["completed", "crashed"], [])
    assert "asked for 64 MiB for cuGraphLaunch" in done.stderr
    again = run("sh", "-c", done.sites[1]["reproduce"], shim=False, env={"PATH": f"{COMMAND.parent}:{os.defpath}"})
    assert "VRAMGUARD_FAIL_AT made the device look full" in again.stderr
    assert sweep("--stay-full", "--", *PLANTED, "retries_a_graph").outcomes == ["clean-error"]


def test_a_graph_has_no_number():
    program = (*PLANTED, "aborts_without_a_graph", "miscounts")
    for when in ("1", "1+"):
        assert vramguard("run", *SIM, "--fail-at", when, "--", *program).stdout == "sum 0\ntotal 7\n"


def test_warps_graph_is_refused_as_on_a_full_device():
    script = (
        "from tests.shim.test_graph_admission import *; launch = standin_graph()\n"
        "print(type(shim.error_of(launch)).__name__, launch())"
    )
    (site,) = sweep("--filter", "^wp_cuda_graph", "--", sys.executable, "-c", script).sites
    assert "it printed 'CapacityError True'" in site["reason"]


def test_the_guard_makes_the_difference():
    script = "from tests.shim.standin_cases import *\n" + "".join(
        f"case = CASES['{name}'](Bench()); case.call(); print(case.is_right())\n" for name in ("Triplets", "Sum")
    )
    natives = ("-j", 2, "--filter", "^wp_(bsr|array)", "--", sys.executable, "-c", script)
    assert set(sweep(*natives).outcomes) == {"completed"}
    assert set(sweep("--loan", 0, *natives).outcomes) == {"clean-error"}
    assert "context-lost" in sweep("--no-guard", *natives).outcomes


def test_sites_in_threads_and_in_child_processes_are_swept():
    done = sweep("--", "sh", "-c", '"$0" null; exit $?', PROGRAMS / "call_sites")
    assert done.outcomes == 4 * ["crashed"]
    assert [site["requests"] for site in done.sites] == [3, 3, 2, 2]


@pytest.mark.parametrize("status", [0, 1])
def test_a_worker_that_crashes_is_a_crash_whatever_its_parent_makes_of_it(status):
    done = sweep("--", "sh", "-c", f'"$0" null || exit {status}', PROGRAMS / "call_sites")
    assert (done.returncode, done.outcomes) == (1, 4 * ["crashed"])
    assert "died of signal 11" in done.sites[0]["reason"]


@pytest.mark.parametrize(
    ("fault", "number"),
    [
        ("dies_in_faulthandler", signal.SIGSEGV),
        ("exits_in_its_handler", signal.SIGSEGV),
        ("is_killed", signal.SIGKILL),
        ("terminates_itself", signal.SIGTERM),
        ("overflows_its_stack", signal.SIGSEGV),
        ("crashes_a_helper", signal.SIGSEGV),
        ("crashes_a_helper_of_system", signal.SIGSEGV),
        ("abandons_a_crashed_helper", signal.SIGSEGV),
    ],
)
def test_every_death_of_a_worker_is_seen(fault, number):
    done = sweep("--", "sh", "-c", '"$@" >/dev/null; echo done', "sh", *PLANTED, fault)
    assert (done.returncode, done.outcomes) == (1, ["crashed"])
    assert f"died of signal {int(number)} " in done.sites[0]["reason"]


@pytest.mark.parametrize("fault", ["always_crashes_a_helper", "kills_its_helper", "terminates_its_helper"])
def test_a_death_that_the_program_intends_is_no_crash(fault):
    done = sweep("--", *PLANTED, fault)
    assert (done.returncode, done.outcomes) == (0, ["clean-error"])


def test_a_worker_that_crashes_after_a_loan_is_a_crash():
    script = (
        "import os; from tests.shim.standin_cases import *; from tests.support import shim\n"
        "CASES['Sum'](Bench()).call(); shim.stat('loans') and os.abort()"
    )
    done = sweep("--filter", "^wp_array", "--", "sh", "-c", '"$@"; true', "sh", sys.executable, "-c", script)
    assert set(done.outcomes) == {"crashed"}


def test_a_worker_that_crashes_in_a_clean_run_is_refused():
    done = sweep("--", "sh", "-c", 'VRAMGUARD_FAIL_AT=1 "$0" null; true', PROGRAMS / "call_sites")
    assert "fails by itself (process " in done.stderr


def test_filter_and_list():
    program = ("--", PROGRAMS / "call_sites")
    listed = vramguard("sweep", *SIM, "--list", *program).stdout.splitlines()
    assert len(listed) == 4
    assert len(sweep("--filter", "make_grid", *program).sites) == 2
    assert len(sweep("--filter", "make_grid", "--filter", listed[1].split()[0], *program).sites) == 3
    done = sweep("--filter", "nothing", *program)
    assert done.returncode == 1
    assert "--filter matches none of the 4 sites" in done.stderr


def test_a_budget_tries_the_most_different_sites_first_and_says_what_it_left_out(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "import ctypes, os, sys; from tests.support import driver; driver.start()\n"
        "def take(): driver.cuda().cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(512))\n"
        "def build():\n take()\n take()\n"
        "build()\n"
        "take()\n"
        "driver.cuda().cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(512))\n"
        "print(os.environ.get('VRAMGUARD_FAIL_AT', 'clean'), file=open(sys.argv[1], 'a')); print('ran')\n"
    )
    words = ("--", sys.executable, program, tmp_path / "order")
    done = sweep("--budget", "1 h", *words)
    names = [site["site"] for site in done.sites]
    order = ["clean", "clean", names[0], names[3], names[2], names[1], "clean"]
    assert ((tmp_path / "order").read_text().split(), done.result["left_out"]) == (order, [])

    done = sweep("--budget", "1ms", "--junit", tmp_path / "x", *words)
    assert (done.returncode, done.outcomes) == (0, ["completed"])
    assert [site["site"] for site in done.result["left_out"]] == names[1:]
    assert f"left-out: 2 of 3 sites at {program}:2 in take" in done.stderr
    assert "1 completed, 3 left-out" in done.stderr
    assert ElementTree.parse(tmp_path / "x").find("testsuite").get("skipped") == "3"


def test_a_site_that_is_not_reached_again_is_never_a_pass(tmp_path):
    script = 'echo >> "$0"; test $(wc -l < "$0") -gt 2 || exec "$@"'
    done = sweep("--", "sh", "-c", script, tmp_path / "runs", PROGRAMS / "call_sites")
    assert (done.returncode, done.sites, len(done.result["not_reached"])) == (1, [], 4)


@pytest.mark.parametrize(
    ("words", "status", "reason"),
    [
        (["--", "sh", "-c", "echo bad input >&2; exit 3"], 1, "by itself (exit status 3), so there is nothing to "),
        (["--", "sh", "-c", "echo bad input >&2; exit 3"], 1, "    bad input"),
        (["--timeout", "0.2", "--", "sleep", "60"], 1, "fails by itself (still running after"),
        (["--", "no-such-program"], 1, "cannot run 'no-such-program'"),
        (["--", "true"], 1, "allocates no device memory"),
        (["--fail-at", "1", "--", "true"], 2, "takes no --fail-at"),
        (["--filter", "(", "--", "true"], 2, "--filter: '('"),
        (["--jobs", "0", "--", "true"], 2, "--jobs"),
        (["--timeout", "nan", "--", "true"], 2, "--timeout"),
        (["--junit", "/no/such/folder/x", "--", "true"], 2, "--junit '/no/such/folder/x': No such file"),
        (["--limit", "lots", "--", "true"], 2, "--limit 'lots'"),
        (["--budget", "soon", "--", "true"], 2, "--budget 'soon': expected a duration"),
        (["--outcomes-only", "--compare", "x", "--", "true"], 2, "excludes"),
        ([], 2, "name a program"),
    ],
)
def test_refusals_give_the_reason(words, status, reason):
    done = sweep(*words)
    assert (done.returncode, done.stdout) == (status, "")
    assert reason in done.stderr


def test_report_keeps_a_clean_runs_record_and_nothing_else_is_left(tmp_path):
    scratch = tmp_path / "100% scratch"
    scratch.mkdir()
    done = sweep("--report", "run", "--", PROGRAMS / "call_sites", cwd=tmp_path, env={"TMPDIR": str(scratch)})
    assert done.outcomes == 4 * ["clean-error"]
    assert read_record(tmp_path / "run")["exit_status"] == 0
    assert list(scratch.iterdir()) == []


def test_the_report_at_exit_does_not_push_out_the_programs_own_errors():
    script = (
        "import ctypes, sys\n"
        "from tests.support import driver\n"
        "driver.start()\n"
        "if driver.cuda().cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(1 << 20)):\n"
        "    print(*(f'own line {n}' for n in range(11)), sep='\\n', file=sys.stderr)\n"
        "    print('size 0')\n"
        "else: print('size 1')"
    )
    done = sweep("--", sys.executable, "-c", script)
    assert done.outcomes == ["wrong-result"]
    assert ("own line 0\n" in done.stderr, "This process held" in done.stderr) == (True, False)


def test_users_text_stays_text_in_junit(tmp_path):
    word = os.fsdecode(b'WORD=</a>&"\x01\xff\xef\xbf\xbe')
    sweep("--junit", tmp_path / "x", "--", "env", word, *PLANTED, "aborts")
    assert '</a>&"\\x01\ufffd\ufffd' in ElementTree.parse(tmp_path / "x").find(".//failure").text


def test_secrets_are_masked_in_what_is_passed_on(tmp_path):
    done = sweep("--junit", tmp_path / "x", "--", "env", "HF_TOKEN=hunter22", *PLANTED, "aborts")
    for text in ((tmp_path / "x").read_text(), str(done.result)):
        assert ("HF_TOKEN=***" in text, "hunter22" in text) == (True, False)


def test_so_are_those_that_the_program_prints(tmp_path):
    token = "hunter22" + 30 * "z"
    words = ("env", f"HF_TOKEN={token}", *PLANTED, "prints_its_environment")
    done = sweep("--junit", tmp_path / "x", "--", *words)
    assert (done.outcomes, done.result["output_varies"]) == (["wrong-result"], True)
    for text in ((tmp_path / "x").read_text(), str(done.result)):
        assert ("it printed '*** " in text, "hunter22" in text) == (True, False)
    assert "config: ['***']" in (tmp_path / "x").read_text()


def start_sweep(*words, env=None, **streams):
    def as_from_a_shell():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    words = [str(word) for word in (COMMAND, "sweep", *SIM, *words)]
    return subprocess.Popen(words, env=environment(shim=False, env=env), preexec_fn=as_from_a_shell, **streams)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_child_behind(number, tmp_path):
    pids = tmp_path / "pids"
    pids.touch()
    with start_sweep("--", *PLANTED, "hangs", env={"PIDS": str(pids), "TMPDIR": str(tmp_path)}) as sweeping:
        while sweeping.poll() is None and not pids.read_text().endswith("\n"):
            time.sleep(0.02)
        assert all(map(is_alive, pids.read_text().split()))
        sweeping.send_signal(number)
    assert sweeping.returncode == -number
    assert [is_alive(pid) for pid in pids.read_text().split()] == [False, False]
    assert list(tmp_path.iterdir()) == [pids]


def test_a_terminal_gets_a_bar():
    ours, theirs = pty.openpty()
    start_sweep("--", PROGRAMS / "call_sites", stderr=theirs, stdout=subprocess.DEVNULL).wait()
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):  # A terminal's end of file.
        while part := os.read(ours, 4096):
            shown += part
    assert f"\r[{15 * '#'}{15 * '.'}] 2/4 sites, 0 bad" in shown.decode()
