import tempfile
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harbatch import UsageError, tables
from harbatch.storage.folder import Folder
from harbatch.storage.ledger import Ledger, all_videos, read_shards

ROWS = pa.schema([("video_id", pa.string()), ("version", pa.int64())])
SCHEMAS = {"segments": ROWS, "windows": ROWS}


class Crash(BaseException):
    pass


class CrashingFolder(Folder):
    """Dies before its nth change to the disk."""

    def __init__(self, uri, changes):
        super().__init__(uri)
        self.changes = changes

    def _change(self):
        self.changes -= 1
        if self.changes < 0:
            raise Crash

    def writing(self, name):
        self._change()
        return super().writing(name)

    def delete(self, *names):
        for name in names:
            self._change()
            super().delete(name)


def commit(ledger, versions):
    blank = {f.name: "" if f.type == pa.string() else 0 for f in tables.VIDEOS}
    videos = [blank | {"video_id": name, "frames": version} for name, version in versions.items()]
    rows = pa.Table.from_pylist(
        [{"video_id": n, "version": v} for n, v in versions.items()] * 2, ROWS
    )
    ledger.commit(
        list(versions),
        dict.fromkeys(SCHEMAS, (rows,)),
        lambda: pa.Table.from_pylist(videos, tables.VIDEOS),
    )


def contents(videos):
    found = dict(zip(videos["video_id"].to_pylist(), videos["frames"].to_pylist(), strict=True))
    assert len(found) == len(videos), "a video is doubled"
    return found


steps = st.tuples(
    st.sampled_from(["commit", "commit", "remove"]),
    st.sets(st.sampled_from("abcdef"), min_size=1),
    st.lists(st.integers(0, 14), max_size=3),  # where each attempt crashes, recovery included
)


@settings(max_examples=60)
@given(st.lists(steps, min_size=1, max_size=5))
def test_a_crash_at_any_step_never_loses_or_doubles_a_row(history):
    with tempfile.TemporaryDirectory() as out:
        expected = {}
        for version, (action, names, crashes) in enumerate(history):
            others = {name: v for name, v in expected.items() if name not in names}
            for changes in [*crashes, 1000]:
                with suppress(Crash):
                    ledger = Ledger(CrashingFolder(out, changes), SCHEMAS)
                    done = contents(ledger.videos)
                    if action == "remove":
                        ledger.remove(names)
                    elif todo := {name: version for name in names if done.get(name) != version}:
                        commit(ledger, todo)
                seen = contents(all_videos(read_shards(Folder(out), SCHEMAS)))
                assert {name: v for name, v in seen.items() if name not in names} == others
            expected = others | (dict.fromkeys(names, version) if action == "commit" else {})
            assert seen == expected
            for table in SCHEMAS if expected else ():
                rows = pq.read_table(Path(out, table)).to_pylist()
                assert sorted(tuple(row.values()) for row in rows) == sorted(
                    [*expected.items()] * 2
                )
                assert contents(pq.read_table(Path(out, "videos"))) == expected


def test_files_of_others_are_left_alone(tmp_path):
    commit(Ledger(Folder(str(tmp_path)), SCHEMAS), {"a": 1})
    (tmp_path / "windows/mine.parquet").write_text("mine")
    Ledger(Folder(str(tmp_path)), SCHEMAS).clear()
    assert [path.name for path in tmp_path.glob("*/*")] == ["mine.parquet"]


def test_a_failed_write_publishes_nothing(tmp_path):
    def rows():
        yield ROWS.empty_table()
        raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        Folder(str(tmp_path)).write_table("windows/a.parquet", ROWS, rows())
    assert not list(tmp_path.glob("*/*"))


def test_a_newer_format_is_refused_and_not_deleted(tmp_path, monkeypatch):
    commit(Ledger(Folder(str(tmp_path)), SCHEMAS), {"a": 1})
    monkeypatch.setattr(tables, "FORMAT", 0)
    with pytest.raises(UsageError, match="has format 1"):
        Ledger(Folder(str(tmp_path)), SCHEMAS)
    assert len(list(tmp_path.glob("*/*.parquet"))) == 3
