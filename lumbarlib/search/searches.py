"""The search of one family on one target, as units for the shard runner and as trials once they have run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lumbarlib.errors import StageError
from lumbarlib.files import claimed, fingerprint, is_whole, write_json
from lumbarlib.models.spec import Config, family_key
from lumbarlib.params import SearchParams, TrainingParams
from lumbarlib.search.budgeted import Trial, best_trial, budgeted_search, replay
from lumbarlib.search.spaces import Space
from lumbarlib.shards.job import FORMAT_VERSION, RESULT, Job, Trainer, Unit, epochs_noted, result
from lumbarlib.training.stopping import Curve
from lumbarlib.training.task import Task, target_code

_PLACE_VERSION = "0.1.0"  # of the folder that holds a search's trials. Each trial has a stage version of its own


@dataclass(frozen=True)
class Search:
    """A grid is one unit per configuration. A budgeted search is a single unit, whose trials lie in its folder."""

    root: Path
    space: Space
    conditions: tuple[str, ...]
    task: Task
    recipe: TrainingParams
    options: SearchParams
    seed: int
    threads: int
    fold: int | None = None

    @cached_property
    def configs(self) -> list[Config]:
        return self.space.grid()

    @cached_property
    def folder(self) -> Path:
        # The budget is left out of the trials' place, so a larger one carries on from a smaller one.
        settings = (
            family_key(self.space.family),
            self.space.blocks,
            self.recipe.key(without=["readout"]),
            self.seed,
        )
        trials = self.root / fingerprint(_PLACE_VERSION, self.task.digest, *settings)
        return trials / f"budget_{self.options.budget_epochs}_{self.recipe.readout}_{self.threads}_threads"

    def _job(self, config: Config) -> Job:
        root = self.root if self.options.strategy == "grid" else self.folder.parent
        return Job(root, self.task, config, self.recipe, self.seed, self.threads)

    @property
    def units(self) -> list[Unit]:
        """Nothing is searched where there is nothing to choose."""
        if len(self.configs) == 1:
            return []
        return list(map(self._job, self.configs)) if self.options.strategy == "grid" else [self]

    def _listed(self) -> list[tuple[Config, int | None, bool]]:
        """Each trial's configuration, how many of its epochs counted, and whether it was pruned."""
        family = {"family": self.space.family}  # the file of the user's own model may have moved since
        return [(Config(**one["config"] | family), one["epochs"], one["pruned"]) for one in result(self)["trials"]]

    @property
    def most_epochs(self) -> int:
        """Of a budgeted search."""
        return min(len(self.configs) * self.recipe.epochs, max(self.options.budget_epochs, self.recipe.epochs))

    def epochs_so_far(self) -> int:
        return sum(map(epochs_noted, self.folder.parent.glob("*/")))

    def is_finished(self) -> bool:
        """A search whose trial has been deleted is run again, and replays the trials that remain."""
        if not is_whole(self.folder / RESULT):
            return False
        return all(self._job(config).is_finished() for config, _, _ in self._listed())

    def run(self, train: Trainer) -> None:
        def curve(config: Config, give_up: Callable[[Curve], bool]) -> Curve:
            with claimed((job := self._job(config)).folder):
                if job.is_finished() and (stored := replay(result(job), self.recipe, give_up)) is not None:
                    return stored
                train(job, give_up)
                return result(job)["curve"]

        trials = budgeted_search(self.space, self.recipe, self.options.budget_epochs, self.seed, curve)
        listed = [{"config": t.config.model_dump(), "epochs": len(t.curve), "pruned": t.pruned} for t in trials]
        write_json(self.folder / RESULT, FORMAT_VERSION, {"trials": listed})

    @cached_property
    def trials(self) -> list[tuple[Trial, dict]]:
        """Each trial, in the order tried, with its job's record."""
        if not self.units:
            return []
        budgeted = self.options.strategy == "budgeted"
        tried = self._listed() if budgeted else [(config, None, False) for config in self.configs]
        found = []
        for config, epochs, pruned in tried:
            record = result(self._job(config))
            record["curve"] = record["curve"][:epochs]
            found.append((Trial(config, record["curve"], pruned), record))
        return found

    @property
    def selected(self) -> Config:
        if len(self.configs) == 1:
            return self.configs[0]
        if best := best_trial([trial for trial, _ in self.trials], self.recipe):
            return best.config
        which = f"{self.space.family} on {target_code(self.conditions)}"
        raise StageError(f"Every trial of {which} failed, the first one {self.trials[0][1]['failure']}.")
