import json
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import ray
import yaml

INFRA = Path(__file__).parents[1] / "infra"


def read(name):
    return yaml.safe_load((INFRA / name).read_text())


def test_the_launcher_file_fits_rays_schema_and_opens_no_dashboard():
    config = read("aws.yaml")
    jsonschema.validate(
        config, json.loads((files("ray.autoscaler") / "ray-schema.json").read_text())
    )
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
    assert "security_group" not in config["provider"]


@pytest.mark.parametrize("name", ["ray-cluster.yaml", "ray-job.yaml"])
def test_kuberay_clusters_are_private_and_of_the_pinned_ray(name):
    spec = read(name)["spec"]
    spec = spec.get("rayClusterSpec", spec)
    assert spec["rayVersion"] == ray.__version__
    assert spec["authOptions"] == {"mode": "token"}
    assert spec["headGroupSpec"]["serviceType"] == "ClusterIP"
