import os
import signal
import subprocess
import sys
import time

import pytest

from lumbarlib.errors import InputError
from lumbarlib.params import RunnerParams, load_params
from lumbarlib.shards.slurm import minutes, options

LUMBAR = [sys.executable, "-c", "import sys; from lumbarlib.cli import main; sys.exit(main())"]
# Stand-ins for SLURM's commands. `sbatch` runs a single task at once, and leaves a search's array in the queue.
COMMANDS = {
    "sbatch": """id=$$; cp "$1" "$CLUSTER/$id.sh"; echo "Submitted batch job $id"
        grep -q job-name=nas_shard "$1" && exit
        export SLURM_JOB_ID=$id SLURM_NTASKS=1 SLURM_LOCALID=0
        export SLURM_PROCID=0 SLURM_NODEID=0 SLURM_JOB_NUM_NODES=1 SLURM_JOB_NODELIST=localhost
        bash "$1" > "$CLUSTER/$id.log" 2>&1 &""",
    "srun": 'shift 5; exec "$@"',
    "sacct": 'echo "JobID|State|NodeList"',
    "scancel": 'echo "$@" >> "$CLUSTER/cancelled"',
}


@pytest.mark.parametrize(
    ("written", "expected"),
    [("12:00:00", 720), ("'12:00:00'", 720), ("720", 720), ("30:00", 30), ("1-12", 2160), ("2-00:00:01", 2881)],
)
def test_a_time_limit_means_what_it_does_to_sbatch(tmp_path, written, expected):
    (tmp_path / "p.yml").write_text(f"runner:\n  slurm:\n    time: {written}\n")
    for params in (load_params(tmp_path / "p.yml"), load_params(None, [f"runner.slurm.time={written}"])):
        assert options(params.runner)["time"] == expected


@pytest.mark.parametrize("time", ["12h", "0", "-5", "1:2:3:4", 1.5, None])
def test_other_time_limits_are_refused(time):
    with pytest.raises(InputError, match="Give minutes"):
        minutes(time)


def test_resources_are_asked_for_once():
    def asked(**given):
        return options(RunnerParams(slurm=given))

    assert asked() == {"gpus_per_node": 1, "cpus_per_task": 4, "mem": "32G", "time": 1440}
    assert list(asked(gres="gpu:a100:1", mem_per_cpu="8G")) == ["cpus_per_task", "gres", "mem_per_cpu", "time"]
    assert "gpus_per_node" not in asked(gpus_per_node=0) | asked(additional_parameters={"gpus-per-task": 1})


def test_cutting_runs_on_a_node_and_ctrl_c_cancels_the_array(tmp_path):
    cluster, out = tmp_path / "cluster", tmp_path / "out"
    cluster.mkdir()
    for name, script in COMMANDS.items():
        (cluster / name).write_text(f"#!/bin/bash\n{script}\n")
        (cluster / name).chmod(0o755)
    settings = ["phantom={studies: 6, quirks: false}", "comparison.arms={}", "runner.slurm={time: 12:00:00}"]
    command = subprocess.Popen(
        [*LUMBAR, "book", "smoke", "--out", str(out), "--workers", "2", "--set", *settings],
        env=os.environ | {"PATH": f"{cluster}{os.pathsep}{os.environ['PATH']}", "CLUSTER": str(cluster)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a job in the background ignores Ctrl-C
    )
    deadline = time.monotonic() + 300
    try:
        while not (queued := [path for path in cluster.glob("*.sh") if "job-name=nas_shard" in path.read_text()]):
            assert command.poll() is None
            assert time.monotonic() < deadline
            stores_before = list(out.glob("store/*/*/store.json"))
            time.sleep(0.2)
        while not list(out.rglob(f"{queued[0].stem}_1_submitted.pkl")):  # which submitit writes last
            assert time.monotonic() < deadline
            time.sleep(0.2)
        time.sleep(2)
        command.send_signal(signal.SIGINT)
        assert command.wait(30) == 130
    finally:
        command.kill()

    (cutting,) = set(cluster.glob("*.sh")) - set(queued)
    assert len(stores_before) == 2
    assert max(path.stat().st_mtime for path in stores_before) < next(out.rglob("*_result.pkl")).stat().st_mtime
    for line in ("--gpus-per-node=1", "--cpus-per-task=4", "--mem=32G", "--time=720"):
        assert f"#SBATCH {line}\n" in cutting.read_text()
        assert f"#SBATCH {line}\n" in queued[0].read_text()
    assert (cluster / "cancelled").read_text().split() == [f"{queued[0].stem}_0", f"{queued[0].stem}_1"]
