from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harbatch import UsageError
from harbatch.storage.sources import MISSING, find_videos


@pytest.fixture
def tree(tmp_path):
    for name in ("a.MP4", "b [1]/a.MP4", "b [1]/café.avi", "._a.mp4", ".trash/c.mp4", "notes.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"x")
    return tmp_path


def found(root, *names):
    sources = find_videos([str(root / name) for name in names])
    return {Path(source.uri).relative_to(root).as_posix(): source.speed for source in sources}


def test_folders_globs_and_links(tree):
    (tree / "b [1]/loop").symlink_to(tree)
    (tree / "knot").symlink_to(tree / "knot")
    everything = {"a.MP4", "b [1]/a.MP4", "b [1]/café.avi"}
    assert found(tree, ".", "a.MP4", "b [1]/loop").keys() == everything
    (tree / "b [1]/loop").unlink()
    (tree / "knot").unlink()
    assert found(tree, "*").keys() == everything
    assert found(tree, "**/*.avi").keys() == {"b [1]/café.avi"}
    assert found(tree, "b [1]").keys() == everything - {"a.MP4"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text", "speed"),
    [
        ("l.txt", '# mine\r\n\r\n"a.MP4"\r\nb [1]\\café.avi\r\n', 1),
        ("l.csv", "video,speed\na.MP4,\nb [1]/café.avi,0.25\n", 0.25),
        ("l.csv", "My videos;\n\n Path ;Speed\n./a.MP4;1\n;\nb [1]/café.avi;0,25\n", 0.25),
        ("l.tsv", "speed\tURI\n1\ta.MP4\n1/4\tb [1]/café.avi\n", 0.25),
    ],
)
def test_lists_as_people_save_them(tree, name, text, speed, encoding):
    (tree / name).write_bytes(text.encode(encoding))
    assert found(tree, name) == {"a.MP4": 1, "b [1]/café.avi": speed}


def test_a_parquet_list_may_name_a_missing_file(tree):
    pq.write_table(pa.table({"uri": ["a.MP4", "gone.mp4"]}), tree / "l.parquet")
    assert [s.stamp == MISSING for s in find_videos([str(tree / "l.parquet")])] == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,speed\na.MP4,fast\n", "line 2: the speed is 'fast'"),
        ("video,speed\na.MP4,0,25\n", "line 2, has 3 cells"),
        ("video,speed\na.MP4,2\na.MP4,3\n", "two speeds"),
        ("video\nelsewhere.mp4\n", "Nothing that .* lists exists"),
        ("video\nhttps://user:secret@127.0.0.1/a.mp4\n", "^https:// addresses are not supported"),
        ("a.MP4\0b.mp4\0", "NUL|not text"),
        ("", "No videos were found"),
    ],
)
def test_bad_lists_name_the_cause(tree, text, message):
    (tree / "l.csv").write_text(text)
    with pytest.raises(UsageError, match=message) as caught:
        found(tree, "l.csv")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(("name", "line"), [("l.txt", "video"), ("l.csv", "video/")])
def test_a_folder_called_video_is_not_a_header(tree, name, line):
    (tree / "b [1]").rename(tree / "video")
    (tree / name).write_text(f"a.MP4\n{line}\n")
    assert len(found(tree, name)) == 3
