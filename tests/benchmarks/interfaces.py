"""Time and peak memory of every feature through the function, the command and the notebook.

The sizes are small, usual and ten times that. The largest cohort has as many studies as RSNA's training set.
Cohorts are synthetic. Each figure is of a new process, imports included, and a new output folder.
"""

import shutil
from itertools import count, islice

import pandas as pd
import yaml
from inputs import Inputs, lumbar, python

from lumbarlib.params import read_yaml
from lumbarlib.sources import NOTEBOOKS, PARAMS

STUDIES = (20, 200, 1975)
ANALYSES = {
    "evaluate": ("from lumbarlib.metrics import evaluate as f", "summary"),
    "conformal": ("from lumbarlib.conformal import analyse as f", "conformal"),
}
AUDIT = """
from lumbarlib.data.dataset import prepare
from lumbarlib.params import Params
prepare(*paths, Params())
"""
TRAIN = """
from lumbarlib.params import load_params
from lumbarlib.pipeline.run import Run
from lumbarlib.shards.execute import execute
from lumbarlib.shards.worker import run_shard
import torch
torch.set_num_threads(1)
run_shard(Run(load_params(paths[0]), *paths[1:]).experiment.retrain_units, 0, 1, execute)
"""
GRADE = """
from lumbarlib.grading.bundle import Bundle
from lumbarlib.grading.grade import grade
from lumbarlib.imaging.study import open_study
bundle = Bundle.load(paths[0])
for source in paths[1:]:
    with open_study(source) as study:
        grade(bundle, study)
"""


def function(code, *paths):
    return python("-c", f"import pathlib, sys\npaths = list(map(pathlib.Path, sys.argv[1:]))\n{code}", *paths)


def notebook(inputs, name, **parameters):
    text = yaml.safe_dump({key: str(value) for key, value in parameters.items()})
    return python("-m", "papermill", NOTEBOOKS / f"{name}.ipynb", inputs.scratch / "executed.ipynb", "-y", text)


def show(feature, size, **figures):
    print(f"{feature}, {size}:", "; ".join(f"{name} {figure}" for name, figure in figures.items()), flush=True)


def analyses(inputs, new):
    rows = inputs.predictions().scored[["study_id", "condition", "level", "label", "p0", "p1", "p2"]]
    tenfold = pd.concat(rows.assign(study_id=rows.study_id + f"_{i}") for i in range(10))
    for table in (rows[rows.study_id.isin(rows.study_id.unique()[:50])], rows, tenfold):
        table.to_csv(path := inputs.scratch / "predictions.csv", index=False)
        for command, (imported, chapter) in ANALYSES.items():
            code = f"{imported}\nfrom lumbarlib.predictions import read_predictions\nf(read_predictions(paths))"
            show(
                command,
                f"{len(table):,} findings",
                function=function(code, path),
                command=lumbar(command, path, "--out", next(new), "--no-html"),
                notebook=notebook(inputs, chapter, predictions=path, out=next(new)),
                pages=lumbar(command, path, "--out", next(new)),
            )


def data_stages(inputs, new):
    """Training is three micro ConvNeXts for two epochs, on one worker except in the whole book."""
    preset = read_yaml("smoke", PARAMS) | {"families": ["convnext"], "repeats": 1, "comparison": {}}
    preset |= {
        "search": {"spaces": str(inputs.scratch / "space.yml")},
        "localisation": {"finder_steps": 1, "epochs": 1},
    }
    (inputs.scratch / "space.yml").write_text("convnext: {variant: micro, lr: 0.003, batch_size: 16}")
    (params := inputs.scratch / "params.yml").write_text(yaml.safe_dump(preset))
    for studies in STUDIES:
        size, cohort, run = f"{studies:,} studies", next(new), next(new)
        show("phantom", size, command=lumbar("phantom", cohort, "--studies", studies))
        show(
            "audit",
            size,
            function=function(AUDIT, cohort, next(new)),
            command=lumbar("audit", cohort, "--out", run, "--no-html"),
            notebook=notebook(inputs, "audit", data=cohort, out=next(new)),
        )
        show("volumes", size, notebook=notebook(inputs, "inputs", params=params, data=cohort, out=run))
        in_process = function(TRAIN, params, run, cohort)
        shutil.rmtree(run / "jobs")
        sharded = notebook(inputs, "retrain_shard", params=params, data=cohort, out=run)
        show("train", size, function=in_process, notebook=sharded)
        show("the rest of a book", size, command=lumbar("book", params, "--data", cohort, "--out", run))
        shutil.rmtree(run)
    return cohort


def grading(inputs, new, cohort):
    for studies in (1, 10, 100):
        sources = list(islice(sorted((cohort / "train_images").iterdir()), studies))
        show(
            "grade",
            f"{studies} studies",
            function=function(GRADE, inputs.bundle, *sources),
            command=lumbar("grade", *sources, "--bundle", inputs.bundle, "--out", next(new), "--no-html"),
            pages=lumbar("grade", *sources, "--bundle", inputs.bundle, "--out", next(new)),
        )


def main(inputs: Inputs):
    new = (inputs.scratch / f"out_{i}" for i in count())
    print("lumbar --help:", lumbar("--help"))
    analyses(inputs, new)
    cohort = data_stages(inputs, new)
    if inputs.bundle.is_dir():
        grading(inputs, new, cohort)
    else:
        print(f"grade is not run: there is no bundle in {inputs.bundle}. Build the demo book, or pass --bundle.")
