"""Jobs in this process, after an interruption, and on two workers that this test starts."""

import itertools
import json
import os
import socket
import subprocess
import sys
import time
from functools import partial

import pytest
import torch
from distributed import Client
from toys import toy_classifier, toy_cohort, toy_sae

from monosem.attribution import methods as layer
from monosem.attribution.explain import explain
from monosem.attribution.reference import fit_reference
from monosem.attribution.settings import AttributionSettings
from monosem.classifier.finetune import fine_tune
from monosem.classifier.settings import ClassifierSettings
from monosem.errors import UserError
from monosem.metrics.settings import FaithfulnessSettings
from monosem.metrics.swaps import swap_fields
from monosem.packing import pack
from monosem.run import cluster, current, workers
from monosem.run.job import Job
from monosem.run.manifest import Manifest, Trace
from monosem.run.settings import Settings
from monosem.run.shards import SHARD, joined, shards

COHORT = toy_cohort(40)
# By the length of the record, so that the shards differ in width.
PEOPLE = COHORT.select(COHORT.values.home.str.len()[: SHARD + 3].sort_values(kind="stable").index)
SIZES = AttributionSettings(steps=2, samples=2, baselines=2, neighbours=1)


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """A function that gives the run as a new kernel of the same notebook would see it."""
    about = {"cohort": "simulated", "data_folder": None, "scale": "smoke", "seeds": [0]}
    empty = {"versions": {}, "inputs": {}}
    Manifest(**about, **empty, settings=Settings().model_dump(mode="json")).save(tmp_path)
    monkeypatch.setenv(current.VARIABLE, str(tmp_path))

    def restarted(scheduler="", checkpoints=""):
        monkeypatch.setenv(current.SCHEDULER, scheduler)
        monkeypatch.setenv(current.CHECKPOINTS, str(checkpoints))
        monkeypatch.setattr(current, "_CALLS", itertools.count())
        monkeypatch.setattr(current, "TRACE", Trace())
        return current.Run()

    return restarted


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """A scheduler and two workers on loopback, started as the manual says."""
    folder = tmp_path_factory.mktemp("cluster")
    file = folder / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", "0"], *[["worker", "--nthreads", "1", "--no-nanny"]] * 2]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *command, *local, "--scheduler-file", file],
            cwd=folder,
            env=os.environ | {"OMP_NUM_THREADS": "1", "DASK_TEMPORARY_DIRECTORY": str(folder)},
        )
        for command in commands
    ]
    try:
        while not (file.exists() and file.read_text().endswith("}")):
            assert processes[0].poll() is None
            time.sleep(0.1)
        with Client(scheduler_file=file) as client:
            client.wait_for_workers(2, timeout=120)
        yield json.loads(file.read_text())["address"]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(autouse=True)
def one_thread():
    """As on the workers, since rounding depends on it. numba, once loaded, resets the count."""
    usual = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(usual)


def explaining(methods):
    classifier = toy_classifier(COHORT)
    reference = fit_reference(classifier, COHORT.fitting(), SIZES, 0)
    how = {"reference": reference, "methods": methods, "routes": ["position", "sae"]}
    return partial(explain, classifier, toy_sae(), **how, settings=SIZES, seed=0)


def swapping(people):
    how = COHORT.fitting(), 4, FaithfulnessSettings(donors=2), 0
    return partial(swap_fields, toy_classifier(COHORT), people, *how)


def test_shards_join_into_what_the_whole_group_gives(kernel):
    whole = explaining({"conductance": layer.conductance})
    jobs = [("scores", partial(whole, people)) for people in shards(PEOPLE)]
    jobs += [("swaps", swapping(people)) for people in shards(PEOPLE)]
    parts = list(kernel().jobs(jobs))
    assert parts[0][1].field.shape[1] < parts[1][1].field.shape[1]
    found = dict(joined(parts))
    assert pack(found["scores"]) == pack(whole(PEOPLE))
    assert pack(found["swaps"]) == pack(swapping(PEOPLE)())


def test_only_lost_and_damaged_jobs_are_run_again(kernel, tmp_path):
    ran, folder = [], tmp_path / "checkpoints"

    def job(number, checkpoint):
        ran.append(number)
        if len(ran) == 4:
            checkpoint.write_text("half done")
            raise KeyboardInterrupt
        return torch.rand(2), checkpoint and checkpoint.exists()

    jobs = [(number, partial(job, number)) for number in range(5)]
    with pytest.raises(KeyboardInterrupt):
        list(kernel(checkpoints=folder).jobs(jobs))
    damaged = sorted(folder.iterdir())[1]
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"?")
    resumed = dict(kernel(checkpoints=folder).jobs(jobs))
    assert ran == [0, 1, 2, 3, 1, 3, 4]
    assert [number for number, (_, had_state) in resumed.items() if had_state] == [3]
    assert not list(folder.glob("*.training"))
    for number, (draws, _) in kernel().jobs(jobs):
        assert torch.equal(draws, resumed[number][0])


def test_two_calls_with_the_same_keys_keep_their_own_results(kernel, tmp_path):
    run = kernel(checkpoints=tmp_path / "checkpoints")
    assert [dict(run.jobs([("key", partial(repr, n))])) for n in (1, 2)] == [
        {"key": k} for k in "12"
    ]


def test_a_job_is_made_only_when_the_last_result_has_been_taken(kernel):
    endless = ((number, partial(repr, number)) for number in itertools.count())
    results = kernel().jobs(endless)
    assert [next(results), next(results), next(endless)[0]] == [(0, "0"), (1, "1"), 2]


def test_a_result_that_cannot_be_kept_is_refused(kernel, tmp_path):
    with pytest.raises(UserError, match="a set cannot be saved"):
        list(kernel(checkpoints=tmp_path).jobs([(0, lambda: {1})]))


def test_models_and_references_arrive_on_the_workers_device(monkeypatch):
    pickled, residents = workers.pickled_job(Job(partial(explaining({}), PEOPLE), 0))
    packed = {str(place): pack(part) for place, part in enumerate(residents)}
    monkeypatch.setattr(workers, "_RESIDENT", {})
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    with monkeypatch.context() as worker:
        worker.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("meta"))
        arrived = workers.unpickled_job(pickled, packed).function
    classifier, sae, _ = arrived.args
    tensors = *classifier.parameters(), sae.decoder, arrived.keywords["reference"].values
    assert {tensor.device.type for tensor in tensors} == {"meta"}
    assert not torch.backends.cudnn.allow_tf32


def test_an_absent_dask_or_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        where = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(UserError, match=f"No Dask scheduler answers at {where}"):
            cluster.check_cluster(where)
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(UserError, match="with its extra `dask`"):
            cluster.check_cluster(where)


def test_a_worker_with_several_threads_is_refused():
    with pytest.raises(UserError, match="--nthreads 1"):
        cluster.check_threads("tcp://worker", 4)


def test_workers_with_other_code_are_refused(kernel, address, monkeypatch):
    assert cluster.check_cluster(address) >= 1
    monkeypatch.setitem(cluster.installation(), "monosem", "edited")
    with pytest.raises(UserError, match="runs monosem .* and this machine edited"):
        cluster.check_cluster(address)
    with pytest.raises(UserError, match="The worker .* and this machine edited"):
        list(kernel(address).jobs([(0, partial(repr, 0))]))


def test_a_mistake_on_a_worker_is_still_a_mistake(kernel, address):
    def mistaken():
        raise UserError("Lower the rate.")

    with pytest.raises(UserError, match="Lower the rate.\n.on the worker tcp"):
        list(kernel(address).jobs([(0, mistaken)]))


def test_a_job_may_use_the_run_neither_here_nor_on_a_worker(kernel, address):
    for run in map(kernel, ["", address]):
        with pytest.raises(UserError, match="A job cannot use `run`"):
            list(run.jobs([(0, lambda run=run: run.seed)]))
        assert run.seed == 0


def test_what_a_job_imported_is_traced_wherever_it_ran(kernel, address, tmp_path, monkeypatch):
    def importing():
        import monosem.sae.toy  # noqa: F401

    monkeypatch.delitem(sys.modules, "monosem.sae.toy", raising=False)
    for scheduler in (address, ""):  # the second finds the result that the first has kept
        list(kernel(scheduler, tmp_path / "checkpoints").jobs([(0, importing)]))
        assert "monosem.sae.toy" not in sys.modules
        assert current.TRACE.modules["sae/toy.py"] == current.module_hash("sae/toy.py")


def test_two_workers_give_the_results_of_one_process_though_one_dies(kernel, address, tmp_path):
    here, marker = os.getpid(), tmp_path / "died"

    def fatal(site):
        """A user's own method, which draws from the global state and kills its first worker."""
        if os.getpid() != here and not marker.exists() and site.value.shape[1] > shortest:
            marker.touch(exist_ok=False)
            os._exit(1)
        return site.value * torch.rand_like(site.value)

    def tuned(classifier, seed, checkpoint):
        settings = ClassifierSettings(epochs=1, min_steps=4, checks=2)
        curve = fine_tune(classifier, COHORT, None, settings, seed, checkpoint=checkpoint)
        return classifier, curve

    def jobs():
        yield from ((seed, partial(tuned, toy_classifier(COHORT), seed)) for seed in (0, 1))
        whole = explaining({"gradient_shap": layer.gradient_shap, "own": fatal})
        yield from (("scores", partial(whole, people)) for people in shards(PEOPLE))
        yield from (("swaps", swapping(people)) for people in shards(PEOPLE))

    def plain(results):
        trained = [(model.state_dict(), curve.to_dict()) for _, (model, curve) in results[:2]]
        whole = dict(joined(results[2:]))
        return trained, vars(whole["scores"]) | {"patients": 0}, vars(whole["swaps"])

    # Only the last shard has longer records than the first, so only one worker meets them.
    shortest = int(
        toy_classifier(COHORT).tokenize(shards(PEOPLE)[0].records()).content.sum(1).max()
    )
    assert cluster.check_cluster(address) == 2
    found, expected = (plain(list(kernel(where).jobs(jobs()))) for where in (address, ""))
    assert marker.exists() and cluster.check_cluster(address) == 1
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-6)
