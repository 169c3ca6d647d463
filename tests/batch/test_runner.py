import importlib
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from shapeprior.batch.ledger import open_ledger
from shapeprior.errors import InputError
from shapeprior.io.tables import read_table

HERE = Path(__file__).parent
posix = pytest.mark.skipif(os.name != "posix", reason="sends signals")


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.syspath_prepend(HERE)
    return importlib.import_module("toy_work")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def scans_of(tmp_path):
    def write(*words, folder="scans"):
        (tmp_path / folder).mkdir(exist_ok=True)
        for number, word in enumerate(words):
            (tmp_path / folder / f"case{number:02d}").write_text(word)
        return tmp_path / folder

    return write


def contents(out):
    files = (path for path in out.rglob("*") if path.is_file() and ".batch" not in path.parts)
    return {path.relative_to(out).as_posix(): path.read_text() for path in files}


def statuses(batch):
    return [case["status"] for case in batch.cases]


def test_workers_give_the_same_files_as_one_process(toy, scans_of, tmp_path):
    scans = scans_of("a", "broken", "slow", "bug", "abc")
    for jobs in (1, 2, None):
        assert statuses(toy.run(scans, tmp_path / str(jobs), jobs=jobs)) == [
            "ok",
            "failed",
            "ok",
            "failed",
            "ok",
        ]
    files = contents(tmp_path / "1")
    assert files == contents(tmp_path / "2") == contents(tmp_path / "None")
    assert {name for name in files if "/" in name} == {f"labels/case0{number}.txt" for number in (0, 2, 4)}
    assert "case01: it is broken" in files["cases.csv"]
    assert json.loads(files["run.json"]).keys() == {"version", "command", "factor"}


def test_a_second_run_skips_finished_cases_and_retries_failed_ones(toy, scans_of, out):
    scans = scans_of("a", "broken", "abc")
    toy.run(scans, out, jobs=1)
    before, written = contents(out), (out / "labels/case00.txt").stat().st_mtime_ns
    assert toy.run(scans, out, jobs=1).reused == 2
    assert contents(out) == before
    assert (out / "labels/case00.txt").stat().st_mtime_ns == written


@posix
def test_a_changed_scan_is_noticed_even_with_its_size_and_date_kept(toy, scans_of, out):
    scans = scans_of("old", "same")
    state = (scans / "case00").stat()
    toy.run(scans, out, jobs=1)
    (scans / "case00").write_text("new")
    os.utime(scans / "case00", ns=(state.st_atime_ns, state.st_mtime_ns))
    assert toy.run(scans, out, jobs=1).reused == 1
    assert contents(out)["labels/case00.txt"] == "new\n3\n"


def test_a_scan_that_breaks_keeps_no_old_result(toy, scans_of, out):
    toy.run(scans_of("fine"), out, jobs=1)
    toy.run(scans_of("broken"), out, jobs=1)
    assert not list((out / "labels").iterdir())
    assert (out / "sizes.csv").read_text().split() == ["case,size"]


def test_results_of_other_settings_never_stay_among_the_new(toy, scans_of, out):
    scans = scans_of("a", "bb")
    toy.run(scans, out, jobs=1)
    (scans / "case01").unlink()
    assert toy.run(scans, out, factor=5, jobs=1).reused == 0
    labels = {name: text for name, text in contents(out).items() if name.endswith(".txt")}
    assert labels == {"labels/case00.txt": "a\n5\n", "earlier/1/labels/case01.txt": "bb\n2\n"}


def test_deleted_results_are_made_again_and_corrected_ones_are_kept(toy, scans_of, out):
    scans = scans_of("a", "bb", "ccc")
    toy.run(scans, out, jobs=1)
    whole = contents(out)
    (out / "labels/case00.txt").unlink()
    (out / "labels/case01.txt").write_text("corrected")
    assert toy.run(scans, out, jobs=1).reused == 1
    assert contents(out) == whole | {"earlier/1/labels/case01.txt": "corrected"}


def test_a_namesake_in_a_later_run_overwrites_nothing(toy, scans_of, out):
    toy.run(scans_of("first"), out, jobs=1)
    toy.run(scans_of("second", folder="other site"), out, jobs=1)
    assert contents(out)["earlier/1/labels/case00.txt"] == "first\n5\n"


@pytest.mark.parametrize("name", ["labels/truth.txt", "cases.csv", "run.json"])
def test_a_folder_with_the_users_own_files_is_refused(toy, scans_of, out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("mine")
    with pytest.raises(InputError, match="did not write this"):
        toy.run(scans_of("a"), out)
    assert contents(out) == {name: "mine"}


def test_results_are_refused_as_input_to_their_own_folder(toy, scans_of, out):
    toy.run(scans_of("a"), out, jobs=1)
    with pytest.raises(InputError, match="lies where the results go"):
        toy.run(out / "labels", out)


def test_two_runs_cannot_share_a_folder(toy, scans_of, out):
    with open_ledger(out), pytest.raises(InputError, match="another run"):
        toy.run(scans_of("a"), out)


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_full_disk_ends_the_run_and_loses_nothing(toy, scans_of, out, tmp_path, jobs):
    scans = scans_of(*"abcdef", "large", "g")
    (tmp_path / "full").touch()
    with pytest.raises(InputError, match="No space left"):
        toy.run(scans, out, jobs=jobs)
    finished = len(list((out / "labels").iterdir()))
    (tmp_path / "full").unlink()
    assert toy.run(scans, out, jobs=jobs).reused == finished >= 3
    toy.run(scans, tmp_path / "unbroken", jobs=1)
    assert contents(out) == contents(tmp_path / "unbroken")


@posix
@pytest.mark.parametrize(("jobs", "threads"), [(2, 1), (None, 1), (2, 5)], ids=["two", "default", "unforked"])
def test_a_dying_worker_fails_its_case_alone(toy, scans_of, out, jobs, threads, monkeypatch):
    if threads > 1:
        monkeypatch.setattr("threading.active_count", lambda: threads)
    batch = toy.run(scans_of("slow", "lethal", *["slow"] * 5), out, jobs=jobs)
    assert statuses(batch) == ["ok", "failed", *["ok"] * 5]
    assert "worker died" in batch.cases[1]["message"]
    assert len(list((out / "labels").iterdir())) == 6


@posix
def test_killed_runs_leave_whole_files_and_no_workers_and_resume(toy, scans_of, out, tmp_path):
    scans = scans_of(*["slow"] * 30)
    for how in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        words = [sys.executable, HERE / "toy_work.py", scans, out]
        with psutil.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
            for _ in range(4):
                run.stdout.readline()
            run.send_signal(how)
            run.communicate(timeout=30)  # The pipe closes only when every worker has gone too.
        assert {path.read_text() for path in (out / "labels").iterdir()} == {"slow\n4\n"}
    assert toy.run(scans, out, jobs=1).reused >= 9
    toy.run(scans, tmp_path / "unbroken", jobs=1)
    assert contents(out) == contents(tmp_path / "unbroken")
    assert len(read_table(out / "sizes.csv")) == 30


@pytest.fixture
def cluster(tmp_path):
    """The address of a scheduler on loopback, which has two workers in another working folder."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, local = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    environment = os.environ | {"PYTHONPATH": str(HERE), "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    commands = ["scheduler", "--port", str(port)], ["worker", address, "--nworkers", "2", "--nthreads", "1"]
    started = [
        psutil.Popen(
            [sys.executable, "-m", "dask", *words, *local],
            env=environment,
            cwd=tmp_path,
            stderr=subprocess.DEVNULL,
        )
        for words in commands
    ]
    with pytest.importorskip("distributed").Client(address, timeout=90) as client:
        client.wait_for_workers(2, timeout=90)
    yield address
    for process in started:
        for member in (*process.children(recursive=True), process)[::-1]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


@posix
def test_a_cluster_gives_the_same_files_gets_the_model_once_and_outlives_a_worker(
    toy, scans_of, out, tmp_path, cluster
):
    scans = scans_of("broken", *["slow"] * 11)
    toy.run(scans, tmp_path / "local", jobs=1)
    toy.run(scans, out, scheduler=cluster)
    assert contents(out) == contents(tmp_path / "local")
    unpacked = (tmp_path / "unpacked").read_text().split()
    assert len(unpacked) == len(set(unpacked)) == 2

    batch = toy.run(scans_of("lethal", "a", "b", "c", folder="deadly"), tmp_path / "again", scheduler=cluster)
    assert statuses(batch) == ["failed", "ok", "ok", "ok"]


def test_jobs_are_refused_beside_a_scheduler(toy, scans_of, out):
    with pytest.raises(InputError, match="give only one"):
        toy.run(scans_of("a"), out, jobs=2, scheduler="unused")
