"""A rerun trains exactly what is missing, damaged or no longer what the parameters ask for."""

import shutil
from dataclasses import replace

import pytest

from lumbarlib import files
from lumbarlib.data.store import build_store
from lumbarlib.errors import StageError
from lumbarlib.params import RunnerParams, TrainingParams, load_params
from lumbarlib.pipeline.run import Run
from lumbarlib.search.experiment import Experiment
from lumbarlib.search.searches import Search
from lumbarlib.search.spaces import read_space
from lumbarlib.shards import launch
from lumbarlib.shards.execute import execute
from lumbarlib.shards.job import PREDICTIONS, RESULT, ROBUSTNESS, WEIGHTS
from lumbarlib.shards.worker import run_shard

SETTINGS = ["families=[convnext]", "conditions=[LSS]", "comparison.arms={}", "repeats=1", "training.epochs=1"]


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.fixture
def plan(dataset, tmp_path):
    (tmp_path / "one.yml").write_text("convnext: {variant: micro, lr: 0.001, batch_size: 8}")

    def make(*settings):
        params = load_params("smoke", [*SETTINGS, f"search.spaces={tmp_path / 'one.yml'}", *settings])
        return Experiment(params, dataset, tmp_path / "jobs")

    return make


def trained(experiment):
    return run_shard(experiment.retrain_units, 0, 1, execute)


def test_threads_and_readout_change_a_job_and_keeping_weights_does_not(plan):
    assert [trained(plan(f"runner.keep_weights={keep}")) for keep in ("first", "none", "all")] == [1, 0, 0]
    for setting in ("runner.threads=2", "training.readout=plain"):
        assert not plan(setting).retrain_units[0].is_finished()


def test_a_damaged_file_of_a_job_is_made_again_as_it_was(plan):
    assert trained(plan()) == 1
    folder = plan().retrain_units[0].folder
    for name in (PREDICTIONS, ROBUSTNESS, WEIGHTS):
        whole = (folder / name).read_bytes()
        cut_short(folder / name)
        assert (trained(plan()), (folder / name).read_bytes()) == (1, whole)
    cut_short(folder / RESULT)
    assert [trained(plan()), trained(plan())] == [1, 0]


@pytest.mark.parametrize("name", ["crops.u8", "index.parquet", "store.json"])
def test_a_damaged_store_is_made_again(dataset, tmp_path, name):
    cohort = replace(dataset.cohort, points=dataset.cohort.points[:50])
    whole = build_store(cohort, tmp_path).crops.copy()
    cut_short(tmp_path / name)
    assert (build_store(cohort, tmp_path).crops == whole).all()


def test_kept_tables_follow_the_code_and_survive_damage(make_table, tmp_path, monkeypatch):
    make_table(10).to_csv(tmp_path / "p.csv", index=False)
    run = Run(load_params(None, ["evaluation.resamples=5"]), tmp_path, prediction_files=(tmp_path / "p.csv",))
    first = run.evaluation().metrics
    cut_short(next(tmp_path.glob("work/results/*/tables/metrics.parquet")))
    assert run.evaluation().metrics.equals(first)
    monkeypatch.setattr(files, "_code_digest", lambda: "edited")
    run.evaluation()
    assert len(list(tmp_path.glob("work/results/*"))) == 2


class ScriptedTrainer:
    """Stands in for training: each configuration has a known curve, and those in `failing` diverge at epoch 4."""

    def __init__(self, failing):
        self.failing, self.calls = failing, 0

    def __call__(self, job, give_up):
        self.calls += 1
        quality, curve, record = 0.9 - abs(job.config.lr - 0.0064) * 50, [], {"failure": ""}
        while len(curve) < job.recipe.epochs and not (curve and give_up(curve)):
            if len(curve) == 3 and job.config.lr in self.failing:
                record, curve = {"failure": "diverged", "curve_before_failure": curve}, []
                break
            curve = [*curve, {"qwk": quality * (1 - 0.6 ** (len(curve) + 1))}]
        files.write_json(job.folder / RESULT, 1, record | {"curve": curve})


@pytest.mark.parametrize("seed", range(3))
def test_a_search_replays_a_late_divergence_and_retries_a_deleted_trial(plan, tmp_path, seed):
    rates = [i / 1000 for i in range(1, 15)]
    (tmp_path / "s.yml").write_text(f"convnext: {{variant: micro, lr: {rates}}}")
    usual, space = plan().searches[0], read_space(str(tmp_path / "s.yml"), "convnext")

    def search(folder):
        options, recipe = usual.options.model_copy(update={"budget_epochs": 200}), TrainingParams(epochs=9, patience=9)
        return Search(tmp_path / folder, space, usual.conditions, usual.task, recipe, options, seed, threads=1)

    def outcome(folder, train):
        run_shard(search(folder).units, 0, 1, train)
        return [trial for trial, _ in search(folder).trials]

    first = outcome("a", ScriptedTrainer(failing=rates[3:9]))
    failed = [trial.config for trial in first if not trial.curve]
    assert failed
    shutil.rmtree(search("a").folder)
    assert (outcome("a", replaying := ScriptedTrainer(failing=())), replaying.calls) == (first, 0)
    for folder in search("a").folder.parent.iterdir():
        if "diverged" in (folder / RESULT).read_text():
            shutil.rmtree(folder)
    assert outcome("a", ScriptedTrainer(failing=())) == outcome("b", ScriptedTrainer(failing=()))


def test_a_dead_worker_is_replaced_while_another_still_runs(tmp_path, monkeypatch):
    done, started = set(), []

    class Unit:
        most_epochs = 1

        def __init__(self, number):
            self.number, self.folder = number, tmp_path / str(number)

        def epochs_so_far(self):
            return 0

        def is_finished(self):
            return self.number in done

    class Worker:
        """Shard 1 is killed on its first start. Shard 0 runs until shard 1's unit is finished, or gives up waiting."""

        def __init__(self, shards, shard, *_):
            started.append(shard)
            self.shard, self.polls = shard, 0

        def outcome(self):
            self.polls += 1
            if self.shard == 1 and started.count(1) == 1:
                return -9, ""
            if self.shard == 0 and 1 not in done:
                assert self.polls < 10, "the dead worker was not replaced"
                return None
            done.add(self.shard)
            return 0, ""

        def stop(self):
            pass

    monkeypatch.setattr(launch, "LocalWorker", Worker)
    shards = launch.Shards(tmp_path / "a.ipynb", {}, tmp_path)
    launch.run_units([Unit(0), Unit(1)], shards, RunnerParams(workers=2), "")
    assert started == [0, 1, 1]

    monkeypatch.setattr(Worker, "outcome", lambda self: (-9, ""))
    with pytest.raises(StageError, match="keep dying"):
        launch.run_units([Unit(2)], shards, RunnerParams(workers=1), "")
