from pathlib import Path

import pytest

import harbatch
from harbatch import schemas
from tests.support.outputs import cli

ROOT = Path(__file__).parents[1]


def test_schemas_are_current():
    stored = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "schemas").iterdir()}
    assert stored == schemas.generated(), "run `make schemas`"


def test_an_unknown_setting_gets_a_suggestion():
    with pytest.raises(
        harbatch.UsageError, match=r"no setting called skelton\. Did you mean skeleton"
    ):
        harbatch.extract("videos", "out", skelton="coco17")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("extract nothing --out o", "No videos were found"),
        ("extract . --out o --fps 0", "--fps is 0.0"),
        ("extract . --out o --models rtm", "expected rtm-s"),
        ("build . --labels folders --out o", "expected an output folder of `harbatch extract`"),
        ("build . --labels folders --out o --val 0.5 --test 0.5", "add up to 1"),
        ("train . --out o", "expected an output folder of `harbatch build`"),
        ("label . --model . --out o", "expected an output folder of `harbatch train`"),
        ("status .", "no run.json"),
    ],
)
def test_wrong_usage_exits_2_with_a_message_and_writes_nothing(tmp_path, arguments, message):
    done = cli(*arguments.split(), cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())
