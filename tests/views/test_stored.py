"""Records as they come back from a disk: old ones, and ones that have lost a page."""

import json
import pickle
import signal

import pytest

from tests.support.command import read_record, vramguard
from tests.support.driver import MIB
from tests.views.jobs import render, sample

PAGE = 4096


def test_a_record_of_format_1_opens_whole(tmp_path):
    """The sample took 40 MiB, took and freed 100, failed to get 900 under a limit of 512, and aborted."""
    path = sample(tmp_path)
    record = read_record(path)
    assert (record["truncated"], record["rank"], record["signal"], record["run"]) == (False, 1, signal.SIGABRT, None)
    assert record["command"] == ["/usr/bin/python3", "sim.py", "--steps", "3"]
    assert [(site["live_bytes"], site["peak_bytes"], site["failures"]) for site in record["sites"]] == [
        (40 * MIB, 40 * MIB, 0),
        (0, 100 * MIB, 0),
        (0, 0, 1),
    ]
    assert [site["stack"][-1] for site in record["sites"]] == [f"/tmp/job/sim.py:{n} in <module>" for n in (10, 11, 12)]
    assert (record["timeline"]["peak_bytes"], record["timeline"]["events_kept"]) == (140 * MIB, 4)
    assert record["latest_failure"]["report"].endswith("Ask for less, or raise VRAMGUARD_LIMIT.")
    text = vramguard("report", path).stdout
    assert ("It died of SIGABRT." in text, "140 MiB sim.py (plain)" in text) == (True, True)
    assert [render(flag, tmp_path / flag[2:], path) for flag in ("--html", "--trace", "--torch-snapshot")] == 3 * [""]
    assert len(pickle.loads((tmp_path / "torch-snapshot").read_bytes())["device_traces"][0]) == 8


def test_a_later_run_replaces_it(tmp_path):
    path = sample(tmp_path)
    program = ["--sim", "l4", "--", "python3", "-c", "from tests.support import driver as d, memory_kinds as k\n"]
    program[-1] += "d.start(); k.plain(512)"
    assert vramguard("run", "--report", path, *program).returncode == 0
    assert (read_record(path)["exit_status"], list(tmp_path.iterdir())) == (0, [path])


@pytest.mark.parametrize("name", ["snapshot", "bare_snapshot", "latest", "format 1"])
def test_whichever_page_is_zeroed_it_is_warned_of_or_changes_nothing(records, name, tmp_path):
    content = (sample(tmp_path) if name == "format 1" else getattr(records, name)).read_bytes()
    used = [start for start in range(0, len(content), PAGE) if any(content[start : start + PAGE])]
    assert len(used) > 2

    def views(start):
        zeros = bytes(len(content[start : start + PAGE]))
        (tmp_path / "run").write_bytes(content[:start] + zeros + content[start + PAGE :])
        (tmp_path / "trace").unlink(missing_ok=True)
        done = vramguard("report", "--json", "--trace", tmp_path / "trace", tmp_path / "run")
        if "damaged" in done.stderr or "not a vramguard record" in done.stderr:
            return None
        return json.loads(done.stdout), (tmp_path / "trace").read_bytes()

    whole = views(len(content))
    assert whole is not None
    assert [start for start in {*used[:14], *used[-6:]} if views(start) not in (None, whole)] == []
