"""Several Ray nodes and an S3 server. The tests share one cluster, and run in order."""

import io
import json
import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray

import harbatch
from harbatch import UsageError
from harbatch.cluster import actors, capacity, session
from harbatch.cluster.pool import open_pool
from harbatch.settings import Compute
from tests.support import nodes, s3
from tests.support.nodes import ADDRESS, DASHBOARD, until
from tests.support.outputs import COMMAND, cli, rows

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="class")
def cluster(tmp_path_factory):
    nodes.enter_empty_network()
    folder = tmp_path_factory.mktemp("cluster")
    with s3.server("moto", folder) as port:
        os.environ.update(s3.environment(port))
        with nodes.Cluster(folder) as running:
            running.first = running.add(cpus=1)
            yield running


def table(bucket, prefix):
    files = (io.BytesIO(o.get()["Body"].read()) for o in bucket.objects.filter(Prefix=prefix))
    return sorted(map(str, pa.concat_tables(map(pq.read_table, files)).to_pylist()))


def devices(device, threads):
    def work(_):
        time.sleep(0.3)
        node = ray.get_runtime_context().get_node_id()
        yield os.getpid(), node, os.environ["CUDA_VISIBLE_DEVICES"], device, threads

    return work


class TestOneCluster:
    def test_a_submitted_job_gives_the_local_runs_tables(self, cluster, archive, tmp_path, quick):
        bucket = boto3.Session().resource("s3").create_bucket(Bucket="lab")
        for video in archive.iterdir():
            bucket.upload_file(str(video), f"videos/{video.name}")
        (tmp_path / "labels.csv").write_text("video,label\n0,a\n1,b\n2,a\n")
        for name, workers in (("local", 0), ("remote", None)):
            stages = {
                "extract": {"sources": "s3://lab/videos"} | quick,
                "build": {"labels": "labels.csv", "length": 4, "val": 0, "test": 0},
                "train": {"epochs": 2},
                "label": {},
            }
            stages = {stage: keys | {"workers": workers} for stage, keys in stages.items()}
            (tmp_path / f"{name}.yaml").write_text(json.dumps({"out": f"s3://lab/{name}"} | stages))
        submit = [*COMMAND, "submit", str(tmp_path / "remote.yaml"), "--address", DASHBOARD]
        # Ray would send the job to this address, and send no token without its mode.
        variables = os.environ | {"RAY_ADDRESS": "http://127.0.0.1:9", "RAY_AUTH_MODE": "disabled"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(submit, env=variables, **pipes) as first:
            assert any("Stage: extract" in line for line in first.stdout), first.stderr.read()
            first.send_signal(signal.SIGINT)
            way_back = first.stderr.read().splitlines()[-1].split()
        assert first.returncode == 130
        harbatch.run(tmp_path / "local.yaml")
        followed = cli(*way_back[1:])
        assert followed.returncode == 0, followed.stdout + followed.stderr
        assert "Stage: label" in followed.stdout
        for name in ("extract/keypoints/", "build/clips/", "label/windows/", "label/segments/"):
            assert table(bucket, f"remote/{name}") == table(bucket, f"local/{name}") != []
        listed = nodes.get(f"{DASHBOARD}/api/jobs/")
        assert s3.SECRET not in listed
        assert nodes.TOKEN not in listed
        assert [job.state for job in harbatch.jobs(DASHBOARD).all()] == ["done"]

    def test_a_job_can_be_stopped_and_its_exit_code_comes_back(self, cluster, tmp_path):
        (tmp_path / "job.yaml").write_text(
            "out: s3://lab/x\nbuild: {keypoints: s3://lab/none, labels: folders}"
        )
        assert harbatch.submit(tmp_path / "job.yaml", DASHBOARD).exit_code == 2
        jobs = harbatch.jobs(DASHBOARD)
        name = jobs.submit("sleep 100", {}, {"harbatch": "0", "job": "sleeper"})
        until(lambda: jobs.get(name).state == "running")
        assert jobs.stop(name).state == "stopped"

    def test_what_cannot_work_is_refused_at_once(self, cluster, archive, tmp_path, quick):
        (tmp_path / "job.yaml").write_text("out: s3://lab/y\nextract: {sources: nowhere}")
        with pytest.raises(UsageError, match=r"cannot see the local path .*nowhere"):
            harbatch.submit(tmp_path / "job.yaml", DASHBOARD)
        wrong = os.environ | {"RAY_AUTH_TOKEN": "wrong"}
        refused = cli("jobs", "list", "--address", DASHBOARD, env=wrong)
        assert refused.returncode == 2
        assert "needs its token" in refused.stderr
        remote = quick | {"workers": None, "address": ADDRESS}
        with session.connected(ADDRESS, 0):
            with pytest.raises(UsageError, match=r"cannot see the local path .*hidden/out"):
                harbatch.extract(archive, cluster.hidden / "out", **remote)
            with pytest.raises(UsageError, match=r"cannot see the local path .*hidden/0.mp4"):
                harbatch.extract(
                    shutil.copy(archive / "0.mp4", cluster.hidden), tmp_path / "o", **remote
                )
            with (
                pytest.raises(UsageError, match="no node with a GPU"),
                open_pool(Compute(device="cuda"), can_use_gpu=True),
            ):
                pass
            with (
                pytest.raises(UsageError, match="room for only 1"),
                open_pool(Compute(), can_use_gpu=True, team=2),
            ):
                pass

    def test_a_lost_node_and_a_new_one_change_nothing(self, cluster, archive, tmp_path, quick):
        for n in range(4, 40):
            shutil.copy(archive / f"{n % 4}.mp4", archive / f"{n}.mp4")
        out, settings = tmp_path / "out", quick | {"workers": None, "videos_per_shard": 1}
        with session.connected(ADDRESS, 0), ThreadPoolExecutor(1) as thread:
            running = thread.submit(harbatch.extract, archive, out, **settings)
            until(lambda: list(out.glob("videos/*")))
            cluster.kill(cluster.first)
            assert not running.done()
            second = cluster.add(cpus=2)
            assert running.result().exit_code == 0
            until(lambda: "ray_harbatch_workers_lost" in nodes.get(nodes.METRICS))
            assert "ray_harbatch_frames_per_second" in nodes.get(nodes.METRICS)
        harbatch.extract([archive / f"{n}.mp4" for n in range(4)], tmp_path / "inline", **quick)
        expected = rows(tmp_path / "inline")
        assert rows(out) == {f"{n}.mp4": expected[f"{n % 4}.mp4"] for n in range(40)}
        assert len([path for path in second.cache.iterdir() if path.suffix != ".lock"]) == 2

    def test_a_node_on_which_workers_cannot_start_does_not_end_the_run(self, cluster, tmp_path):
        def one_place_only(*_):
            (tmp_path / "taken").touch(exist_ok=False)

            def work(task):
                until(lambda: (tmp_path / "given up").exists())
                yield task

            return work

        with (
            session.connected(ADDRESS, 0),
            open_pool(Compute(), can_use_gpu=False) as pool,
            patch.object(actors, "_MAX_FAILED_STARTS", 2),
            patch.object(actors.log, "warning", lambda *_: (tmp_path / "given up").touch()),
        ):
            assert sorted(pool.finish(one_place_only, [[1], [2]])) == [[1], [2]]

    def test_each_actor_sees_one_gpu_and_idle_ones_are_released(self, cluster, monkeypatch):
        cluster.add(cpus=4, gpus=2)
        with session.connected(ADDRESS, 0):
            until(lambda: capacity.Share(1, 1).room() == 2)
            assert capacity.gpu_share(None, None) == capacity.Share(cpus=2, per_gpu=1)
            with open_pool(Compute(actors_per_gpu=2), can_use_gpu=True) as pool:
                seen = set(pool.finish(devices, [[n] for n in range(40)]))
                assert Counter(found[2:] for found in seen) == {
                    ("0", "cuda", 1): 2,
                    ("1", "cuda", 1): 2,
                }

                def wait_for_release(*_):
                    def work(task):
                        if task == ["last"]:
                            until(lambda: ray.available_resources().get("GPU") == 1.5)
                        yield task

                    return work

                monkeypatch.setattr(actors, "IDLE_S", 0.5)
                assert len(list(pool.finish(wait_for_release, [["first"], ["last"]]))) == 2


def test_the_autoscaler_is_asked_for_gpus_up_to_the_workers(tmp_path):
    nodes.enter_empty_network()
    kinds = {
        "ray.head.default": {"CPU": 0},
        "gpu": {"CPU": 1, "GPU": 1, "object_store_memory": 10**8},
    }
    head = "f" * 51 + "00000"
    config = {
        "cluster_name": "test",
        "provider": {
            "type": "external",
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
            "head_node_id": head,
        },
        "head_node_type": "ray.head.default",
        "max_workers": 3,
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        "idle_timeout_minutes": 5,
        **{f"{name}_commands": [] for name in ("setup", "head_setup", "worker_setup")},
        "available_node_types": {
            name: {"resources": resources, "node_config": {}, "max_workers": 3 * (name == "gpu")}
            for name, resources in kinds.items()
        },
    }
    Path(tmp_path, "config.json").write_text(json.dumps(config))
    variables = dict.fromkeys(["RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"], head)
    variables |= dict.fromkeys(["RAY_FAKE_CLUSTER", "AUTOSCALER_UPDATE_INTERVAL_S"], "1")
    flag = f"--autoscaling-config={tmp_path / 'config.json'}"
    with (
        nodes.Cluster(
            tmp_path,
            flag,
            RAY_NODE_TYPE_NAME="ray.head.default",
            RAY_enable_autoscaler_v2="1",
            **variables,
        ),
        open_pool(Compute(address=ADDRESS, workers=2), can_use_gpu=True) as pool,
    ):
        seen, deadline = set(), time.monotonic() + 60
        with pool.events(
            devices, lambda: 1 if len(seen) < 2 and time.monotonic() < deadline else None
        ) as events:
            seen.update(event[1:4] for _, event in events)
        assert [found[1:] for found in seen] == [("0", "cuda")] * 2
        assert ray.cluster_resources()["GPU"] == 2
