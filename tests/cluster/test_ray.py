"""A Ray head and two worker nodes, each with a GPU that exists only as Ray's counter."""

import os
import signal
from types import SimpleNamespace

import pytest

from harness.store.history import History
from harness.tracking.connection import connect
from tests.cluster.services import cut_power, family_of, mlflow_server, postgresql, quiet_ray, ray_cluster, short_folder
from tests.commands.servers import free_port
from tests.execution.launches import (
    Project,
    assert_a_search_ends_as_a_local_one,
    assert_logged_once,
    assert_same_results,
    finished,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(private_network):
    port = free_port()
    with short_folder() as folder, ray_cluster(variables := quiet_ray(folder), port) as nodes:

        def launch(project, *options, config="gpus: 1", **more):
            (project.folder / "ray.yaml").write_text(config)
            where = ("--executor", "ray", "--address", f"127.0.0.1:{port}", "--executor-config", "ray.yaml")
            return project.launch(*where, *options, **variables, **more)

        yield SimpleNamespace(launch=launch, nodes=nodes)


def test_a_request_that_no_node_can_meet_is_refused(cluster, tmp_path):
    project = Project.make(tmp_path)
    assert "no node of the Ray cluster has CPU 9" in finished(cluster.launch(project, config="cpus: 9"), 2)
    assert not project.store.exists


def test_a_worker_that_cannot_use_its_gpu_fails_and_does_not_train_on_its_cpu(cluster, tmp_path):
    project = Project.make(tmp_path, seeds=[0])
    output = finished(cluster.launch(project, config="env: {CUDA_VISIBLE_DEVICES: ''}"), 1)
    assert "with 2 workers of 1 CPU and 1 GPU" in output
    assert all("has no device 'cuda:0'" in History.of(record).message for record in project.store.records())


def test_ctrl_c_makes_the_tasks_save(cluster, tmp_path):
    project = Project.make(tmp_path)
    project.hold()
    with cluster.launch(project, "--device", "cpu") as launch:
        launch.wait_for(lambda: len(project.held) == 2)
        launch.process.send_signal(signal.SIGINT)
        assert "Traceback" not in finished(launch, 130)
    project.resume()
    assert set(project.steps.values()) == {2}
    assert_same_results(project.store, project.undisturbed())


def test_a_search_pauses_and_prunes_its_trials_on_the_nodes(cluster, tmp_path):
    assert_a_search_ends_as_a_local_one(tmp_path, lambda project: finished(cluster.launch(project, "--device", "cpu")))


def test_a_grid_survives_the_loss_of_a_node_and_a_restart_of_the_server(cluster, tmp_path, monkeypatch):
    project, port = Project.make(tmp_path / "project"), free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    project.hold()

    def is_sent(record):
        return [delivery["sent"] for delivery in record.deliveries().values()] == [len(record.events())]

    with (
        postgresql() as database,
        mlflow_server(database, tmp_path, port) as server,
        cluster.launch(project, "--device", "cpu") as launch,
    ):
        launch.wait_for(lambda: len(project.held) == 2 and all(map(is_sent, project.store.records())))
        assert [mark.read_text() for mark in project.folder.glob("watch/*.held")] == ["0", "0"]
        server.kill()
        node = family_of(*cluster.nodes[0])
        assert len({process.pid for process in node} & set(project.held)) == 1
        cut_power(node)
        # The other node finishes its own cohort without the server, and is then held in the lost one.
        project.let_pass()
        launch.wait_for(lambda: sum(bool(History.of(record).scores) for record in project.store.records()) == 3)
        server.start()
        project.release()
        output = finished(launch)
        assert ("lost its worker" in output, "has not received everything" in output) == (True, False), output
        for record in project.store.records():  # as after a crash between sending and noting it
            record.note_delivery(os.environ["MLFLOW_TRACKING_URI"], None)
        finished(project.command("status"))
        assert_logged_once(connect(project.store), project.store)
    assert not (project.store.folder / "mlflow.db").exists()
    assert_same_results(project.store, project.undisturbed())
