import errno
import multiprocessing
import os
import random
import time
from dataclasses import replace

import pytest
import torch

from lumbarlib import files
from lumbarlib.params import RunnerParams, load_params
from lumbarlib.search import report
from lumbarlib.search.experiment import Experiment
from lumbarlib.shards import execute as executing
from lumbarlib.shards import launch
from lumbarlib.shards.execute import execute
from lumbarlib.shards.job import ROBUSTNESS, forget_lack_of_memory, result
from lumbarlib.shards.worker import run_shard, shard_of, thread_count
from lumbarlib.training.devices import visible_gpus

SETTINGS = ["families=[convnext]", "conditions=[SCS, LSS]", "comparison.arms={}", "search.budget_epochs=8"]


def experiment(dataset, root, *settings):
    return Experiment(load_params("smoke", [*SETTINGS, *settings]), dataset, root)


def work(dataset, root, shard, n_shards, started=None):
    """What the two shard notebooks do, with a line in a log for each job that is trained to its end."""

    def logged(job, give_up):
        execute(job, give_up)
        with (root / "log").open("a") as log:
            log.write(f"{job.folder.name}\n")

    torch.set_num_threads(1)
    plan = experiment(dataset, root)
    if started:
        torch.optim.SGD([torch.zeros(1)])  # takes a second the first time, in which a kill would test nothing
        started.set()
    for stage in ("search_units", "retrain_units"):
        units = getattr(plan, stage)
        while not all(unit.is_finished() for unit in units):
            run_shard(units, shard, n_shards, logged, take_over=True)
            time.sleep(0.01)


def test_twenty_kills_and_a_changing_number_of_workers_change_nothing(dataset, tmp_path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["lumbarlib.shards.execute", "lumbarlib.search.experiment", "torch._dynamo"])
    dataset.roi_store("own")

    def start(root, shard, n_shards):
        started = context.Event()
        code = f"import runpy; runpy.run_path({__file__!r})['work'](*arguments)"
        process = context.Process(target=exec, args=(code, {"arguments": (dataset, root, shard, n_shards, started)}))
        process.start()
        assert started.wait(120)
        return process

    calm = start(tmp_path / "calm", 0, 1)
    began = time.monotonic()
    calm.join()
    duration, rng, kills = time.monotonic() - began, random.Random(0), 0
    while kills < 20:
        workers = [start(tmp_path / "stormy", shard, 1 + kills % 2) for shard in range(1 + kills % 2)]
        time.sleep(rng.uniform(0, duration / 12))
        for worker in workers:
            assert worker.is_alive() or worker.exitcode == 0
            worker.kill()
            worker.join()
        kills += 1
    for worker in [start(tmp_path / "stormy", shard, 2) for shard in range(2)]:
        worker.join()

    expected, found = (experiment(dataset, tmp_path / name) for name in ("calm", "stormy"))
    assert found.gather("main").equals(expected.gather("main"))
    assert report.trials(found).drop(columns="seconds").equals(report.trials(expected).drop(columns="seconds"))
    trained = (tmp_path / "stormy" / "log").read_text().split()
    assert len(trained) == len(set(trained))
    assert not list((tmp_path / "stormy").rglob("*.partial*"))
    assert len(list((tmp_path / "stormy").rglob("*.safetensors"))) == 3  # the first repeat of each model


@pytest.mark.parametrize(("n", "g"), [(200, 8), (7, 3), (2, 4), (0, 2)])
def test_shards_are_contiguous_and_complete(n, g):
    shards = [list(shard_of(range(n), i, g)) for i in range(g)]
    assert [item for shard in shards for item in shard] == list(range(n))
    assert max(map(len, shards)) == -(-n // g)


def test_failed_trials_are_recorded_and_the_rest_go_on(dataset, tmp_path, monkeypatch):
    (tmp_path / "s.yml").write_text("convnext: {variant: micro, optimizer: sgd, lr: [1e30, 0.02, 0.01], batch_size: 8}")
    plan = experiment(
        dataset, tmp_path, "conditions=[LSS]", "search.strategy=grid", f"search.spaces={tmp_path / 's.yml'}"
    )
    fit = executing.fit
    monkeypatch.setattr(
        executing, "fit", lambda config, *rest: torch.empty(1 << 50) if config.lr == 0.02 else fit(config, *rest)
    )
    assert [run_shard(plan.search_units, i, 2, execute) for i in (0, 0, 1)] == [2, 0, 1]
    assert [result(unit)["failure"].split(":")[0] for unit in plan.search_units] == ["diverged", "out of memory", ""]
    assert {(r.job.config.optimizer, r.job.config.lr) for r in plan.repeats} == {("sgd", 0.01)}
    assert len({(r.job.seed, r.job.task.digest) for r in plan.repeats}) == 2

    monkeypatch.setattr(executing, "fit", fit)  # as when a card has been freed
    assert forget_lack_of_memory(tmp_path) == 1
    assert run_shard(plan.search_units, 0, 1, execute) == 1
    assert [result(unit)["failure"].split(":")[0] for unit in plan.search_units] == ["diverged", "", ""]


def test_progress_counts_the_epochs_of_running_jobs(dataset, tmp_path):
    units, seen = experiment(dataset, tmp_path, "search.strategy=grid").search_units[:3], []
    run_shard(units[:1], 0, 1, lambda job, _: execute(job, lambda curve: True))  # it stops early, and counts in full

    def look(curve):
        seen.append(launch._epochs_done(units, pending=units[1:]))

    run_shard(units[1:2], 0, 1, lambda job, _: execute(job, look))
    assert seen == [3, 4]


def test_only_a_lone_job_takes_the_idle_cores(monkeypatch):
    monkeypatch.setattr("lumbarlib.shards.worker.cpu_count", lambda: 3)
    for workers in (None, 1, 8):
        assert [thread_count(RunnerParams(workers=workers), n_units) for n_units in (1, 2)] == [3, 1]


def test_a_draw_of_the_test_patients_is_disturbed_and_all_are_predicted(dataset, tmp_path):
    settings = ["conditions=[LSS]", "repeats=1", "search.spaces=" + str(tmp_path / "s.yml"), "robustness.patients=20"]
    (tmp_path / "s.yml").write_text("convnext: {variant: micro, lr: 0.001}")
    many = dataset.splits.assign(run_0=["train", "validation", *["test"] * (len(dataset.splits) - 2)])
    plan = experiment(replace(dataset, splits=many), tmp_path, *settings)
    run_shard(plan.retrain_units, 0, 1, execute)
    predicted, disturbed = plan.gather("main").query("split == 'test'"), plan.gather("main", ROBUSTNESS)
    drawn = set(plan.repeats[0].job.disturbed_patients)
    assert len(drawn) == 20 < predicted.patient_id.nunique()
    assert set(disturbed.patient_id) == drawn & set(predicted.patient_id)


def test_a_full_disk_is_not_a_failed_trial(dataset, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    units = experiment(dataset, tmp_path, "search.strategy=grid").search_units[:1]
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(files.os, "fsync", full)
        run_shard(units, 0, 1, execute)
    assert {path.name for path in units[0].folder.iterdir()} <= {".lock", ".epochs"}
    assert run_shard(units, 0, 1, execute) == 1


def test_workers_get_the_inherited_gpus_and_do_not_crowd_them(monkeypatch, tmp_path):
    seen = []
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5, 2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(launch.subprocess, "Popen", lambda command, env, **_: seen.append(env["CUDA_VISIBLE_DEVICES"]))
    runner, gpus = RunnerParams(workers=16, workers_per_gpu=2), visible_gpus()
    n = launch.worker_count(runner, gpus)
    launch._start(launch.Shards(tmp_path / "a.ipynb", {}, tmp_path), list(range(n)), n, runner, gpus)
    assert seen == ["5", "2", "5", "2"]
