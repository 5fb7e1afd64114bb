"""Jobs in this process, after an interruption, and on two workers that this test starts."""

import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from functools import cache, partial

import pytest
import torch
from distributed import Client
from toys import toy_classifier, toy_cohort, toy_sae

from monosem.attribution import methods as layer
from monosem.attribution.explaining import explain
from monosem.attribution.patient import fit_reference
from monosem.classifier.finetune import fine_tune
from monosem.core.storage import pack
from monosem.errors import UserError
from monosem.metrics.faithfulness import swap_fields
from monosem.run import cluster, current, source, work, workers
from monosem.run.execute import kernel_environment
from monosem.run.jobs import Job
from monosem.run.manifest import Manifest, Trace
from monosem.run.shards import SHARD, joined, shards
from monosem.run.start import Choices, start_run
from monosem.settings import AttributionSettings, ClassifierSettings, FaithfulnessSettings, Settings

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

    def restarted(scheduler="", forget=False):
        monkeypatch.setenv(current.SCHEDULER, scheduler)
        monkeypatch.setattr(current, "TRACE", Trace())
        if forget:
            shutil.rmtree(tmp_path / "checkpoints", ignore_errors=True)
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
    return partial(explain, classifier=classifier, sae=toy_sae(), **how, attribution=SIZES, seed=0)


def swapping(people):
    how = COHORT.fitting(), 4, FaithfulnessSettings(donors=2), 0
    return partial(swap_fields, people, toy_classifier(COHORT), *how)


def test_shards_join_into_what_the_whole_group_gives(kernel):
    whole = explaining({"conductance": layer.conductance})
    jobs = [("scores", partial(whole, people)) for people in shards(PEOPLE)]
    jobs += [("swaps", swapping(people)) for people in shards(PEOPLE)]
    parts = list(kernel().jobs(jobs))
    assert parts[0][1].field.shape[1] < parts[1][1].field.shape[1]
    found = dict(joined(parts))
    assert pack(found["scores"]) == pack(whole(PEOPLE))
    assert pack(found["swaps"]) == pack(swapping(PEOPLE)())


RAN = []


def interrupted(number, checkpoint):
    RAN.append(number)
    if len(RAN) == 4:
        checkpoint.write_text("half done")
        raise KeyboardInterrupt
    return torch.rand(2), checkpoint.exists()


def test_only_lost_and_damaged_jobs_are_run_again(kernel, tmp_path):
    folder = tmp_path / "checkpoints"
    jobs = [(number, partial(interrupted, number)) for number in range(5)]
    list(kernel().jobs(jobs[1:2]))
    (damaged,) = folder.iterdir()
    with pytest.raises(KeyboardInterrupt):
        list(kernel().jobs(jobs))
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"?")
    resumed = dict(kernel().jobs(jobs))
    assert RAN == [1, 0, 2, 3, 1, 3, 4]
    assert [number for number, (_, had_state) in resumed.items() if had_state] == [3]
    assert not list(folder.glob("*.*"))
    for number, (draws, _) in kernel(forget=True).jobs(jobs):
        assert torch.equal(draws, resumed[number][0])


def cell(code, **given):
    """A function as a notebook defines it. Its result tells one execution from another."""
    names = {"__name__": "__main__", "time": time} | given
    exec(code, names)
    return names["job"]


ONE = cache(lambda: 1)
CHANGES = {
    "a constant": {"code": "def job(): return time.time_ns(), step() + 2"},
    "a function that it calls": {"step": lambda: 5},
    "a cached function": {"cached": cache(lambda: 2)},
    "a tensor": {"tensor": torch.ones(3) * 2},
    "a frame": {"people": COHORT.part("test")},
    "a weight": {"model": toy_sae(variant="topk").apply(lambda m: m.decoder.mul_(2))},
    "the layer": {"classifier": toy_classifier(COHORT).at(1)},
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_job_is_reused_until_anything_that_it_refers_to_changes(kernel, change):
    def result(code="def job(): return time.time_ns(), step() + 1", lines=0, **changed):
        given = {"step": int, "tensor": torch.ones(3), "people": COHORT}
        given |= {"model": toy_sae(), "classifier": toy_classifier(COHORT), "names": {"a", "b"}}
        given["cached"] = ONE
        code = "\n" * lines + code.replace("return", f"{', '.join(given)}; return")
        return kernel().call(cell(code, **given | changed))

    first = result()
    assert result(lines=7) == first
    assert result(**CHANGES[change]) != first


def test_a_job_that_refers_to_what_cannot_be_fingerprinted_always_runs(kernel):
    job = cell("def job(): return bool(lock) and time.time_ns()", lock=threading.Lock())
    assert kernel().call(job) != kernel().call(job)


def test_a_job_runs_again_once_a_module_that_computes_has_changed(kernel, monkeypatch):
    job = cell("def job(): return time.time_ns()")

    def after_editing(edited):
        def hashed(file):
            return "edited" if file == edited else real(file)

        with monkeypatch.context() as patch:
            patch.setattr(source, "_AS_IMPORTED", {})
            for module in (source, work):
                patch.setattr(module, "module_hash", hashed)
            return kernel().call(job)

    first, real = kernel().call(job), source.module_hash
    assert after_editing("report/spreadsheet.py") == first
    assert after_editing("classifier/model.py") != first


@pytest.mark.parametrize("name", ["ALPHA", "summarise"])
def test_nothing_is_reused_once_a_cell_has_patched_a_module(kernel, monkeypatch, name):
    job = cell("def job(): return time.time_ns()")
    first = kernel().call(job)
    assert kernel().call(job) == first
    monkeypatch.setattr(f"monosem.stats.{name}", 0.01 if name.isupper() else job)
    assert kernel().call(job) != first


def test_notebooks_get_a_scheduler_only_from_the_command_line(monkeypatch, tmp_path):
    monkeypatch.setenv("MONOSEM_SCHEDULER", "left over")
    with start_run(Choices(out=tmp_path)) as manifest:
        none, named = (kernel_environment(Choices(scheduler=s), manifest) for s in (None, "given"))
    assert "MONOSEM_SCHEDULER" not in none
    assert named["MONOSEM_SCHEDULER"] == "given"


def test_two_calls_with_the_same_keys_keep_their_own_results(kernel):
    run = kernel()
    found = [dict(run.jobs([("key", partial(repr, n))])) for n in (1, 2)]
    assert found == [{"key": "1"}, {"key": "2"}]


def test_a_job_is_made_only_when_the_last_result_has_been_taken(kernel):
    endless = ((number, partial(repr, number)) for number in itertools.count())
    results = kernel().jobs(endless)
    assert [next(results), next(results), next(endless)[0]] == [(0, "0"), (1, "1"), 2]


def test_a_result_that_cannot_be_kept_is_refused(kernel, tmp_path):
    with pytest.raises(UserError, match="a set cannot be saved"):
        list(kernel().jobs([(0, lambda: {1})]))


def test_models_and_references_arrive_on_the_workers_device(monkeypatch):
    pickled, residents = workers.pickled_job(Job(partial(explaining({}), PEOPLE), 0))
    packed = {str(place): pack(part) for place, part in enumerate(residents)}
    monkeypatch.setattr(workers, "_RESIDENT", {})
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    with monkeypatch.context() as worker:
        worker.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("meta"))
        arrived = workers.unpickled_job(pickled, packed).function
    classifier, sae = arrived.keywords["classifier"], arrived.keywords["sae"]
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
        import monosem.metrics.audit  # noqa: F401

    monkeypatch.delitem(sys.modules, "monosem.sae.train", raising=False)
    for scheduler in (address, ""):  # the second finds the result that the first has kept
        list(kernel(scheduler).jobs([(0, importing)]))
        assert "monosem.sae.train" not in sys.modules
        assert current.TRACE.modules["metrics/audit.py"] == source.module_hash("metrics/audit.py")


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
    found, expected = (
        plain(list(kernel(where, forget=True).jobs(jobs()))) for where in (address, "")
    )
    assert marker.exists() and cluster.check_cluster(address) == 1
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-6)
