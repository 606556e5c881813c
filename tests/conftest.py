"""`pytest -m gpu` loads one file and no fixtures, so that a bare GPU machine can run it."""


def pytest_addoption(parser):
    parser.addoption("--s3-server", choices=("moto", "minio"), default="moto")


def pytest_configure(config):
    if config.option.markexpr != "gpu":
        config.pluginmanager.import_plugin("tests.support.fixtures")


def pytest_ignore_collect(collection_path, config):
    is_other = collection_path.suffix == ".py" and collection_path.name != "test_gpu.py"
    return True if config.option.markexpr == "gpu" and is_other else None
