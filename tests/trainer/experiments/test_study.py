import os

import pytest
from distributed import LocalCluster

from firmware_protocol.errors import RigwatchError
from tests.support.broker import free_port
from tests.support.jobs import square
from trainer.experiments.study import FitJob, Study, workers


def squares(folder, numbers):
    study = Study(folder, folder / "out", "quick", [0])
    return study.run("Squares", {n: FitJob(square, number=n) for n in numbers})


def calls(folder):
    return sorted(map(int, (folder / "calls").read_text().split()))


def test_an_interrupted_study_resumes_with_what_is_missing(tmp_path):
    (tmp_path / "stop-at-3").touch()
    with pytest.raises(KeyboardInterrupt):
        squares(tmp_path, range(5))
    (tmp_path / "stop-at-3").unlink()
    (tmp_path / "out/fits" / f"{FitJob(square, number=1).key}.json").write_text('{"format":1,"jo')
    results = squares(tmp_path, range(5))
    assert [result["square"] for result in results.values()] == [0, 1, 4, 9, 16]
    assert calls(tmp_path) == [0, 1, 1, 2, 3, 4]


def test_jobs_run_on_local_processes(tmp_path):
    with workers(2):
        results = squares(tmp_path, range(4))
    assert [result["square"] for result in results.values()] == [0, 1, 4, 9]
    assert os.getpid() not in {result["process"] for result in results.values()}


def test_jobs_run_on_both_workers_of_a_dask_cluster(tmp_path):
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, **options) as cluster:
        processes = {nanny.pid for nanny in cluster.workers.values()}
        with workers(1, cluster.scheduler_address):
            results = squares(tmp_path, range(8))
    assert [result["square"] for result in results.values()] == [n * n for n in range(8)]
    assert {result["process"] for result in results.values()} == processes


def test_a_missing_scheduler_is_named(monkeypatch):
    monkeypatch.setattr("trainer.experiments.study.SCHEDULER_TIMEOUT_S", 0.2)
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(RigwatchError, match="no Dask scheduler"), workers(1, address):
        pass
