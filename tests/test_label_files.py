import datetime
import json
from dataclasses import replace

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harbatch import UsageError
from harbatch.formats.labels import read_labels, values
from harbatch.formats.labels.rows import LabelRow
from harbatch.storage.matching import VideoIndex

CLEAN = [LabelRow("", ("café.mp4",), "fall", 1.5, 62.25, subject="7"), LabelRow("", ("b",), "3")]


def read(path):
    return [replace(row, where="") for row in read_labels(str(path))]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "video,label,start_s,end_s,subject\ncafé.mp4,fall,1.5,62.25,7\nb,3,,,\n",
        "sep=;\r\nVideo;Label;Start (s);End (s);Subject\r\ncafé.mp4;fall;1,5;62,25;7\r\n"
        ";;;;\r\nb;3\r\n",
        "Falls, ward 3\n\nFILE\tsubject\tclass\tstart time\tend time\n café.mp4 "
        "\t7\tfall\t0:01.5\t00:01:02,250\nb\t\t3\n",
        'video, label, start, stop, participant, notes\n"café.mp4", fall, "1,5 s", '
        '1m2.25s, 7, "a,\nb"\nb, 3\n',
    ],
)
def test_text_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "l.csv").write_bytes(text.encode(encoding))
    assert read(tmp_path / "l.csv") == CLEAN


def test_spreadsheets_and_parquet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet("labels")
    for row in (
        ["My labels"],
        ["Video", "Label", "Start", "End", "Subject"],
        ["café.mp4", "fall", 1.5, datetime.time(0, 1, 2, 250_000), 7],
        ["b", 3],
    ):
        sheet.append(row)
    book.save(tmp_path / "l.xlsx")
    columns = {"video": ["café.mp4", "b"], "label": ["fall", "3"], "subject": [7, None]}
    columns |= {"start_s": [1.5, float("nan")], "end_s": [62.25, None]}
    pq.write_table(pa.table(columns), tmp_path / "l.parquet")
    assert read(tmp_path / "l.xlsx") == read(tmp_path / "l.parquet") == CLEAN
    book.copy_worksheet(sheet)
    book.save(tmp_path / "l.xlsx")
    with pytest.raises(UsageError, match="on 2 worksheets"):
        read(tmp_path / "l.xlsx")


@pytest.mark.parametrize("text", ["my a.mp4 sit down\nb.mp4 -1\n", "my a.mp4;sit down\nb.mp4;-1\n"])
def test_lists_without_a_header(tmp_path, text):
    (tmp_path / "l.txt").write_text(text)
    assert read(tmp_path / "l.txt") == [
        LabelRow("", ("my a.mp4",), "sit down"),
        LabelRow("", ("b.mp4",), "-1"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("film,what\na,b\n", "begins with 'film, what'. Expected a header"),
        ("video,label,start_ms,end_ms\na,b,1,2\n", "has the column 'start_ms'"),
        ("video,label,start_s\na,b,1\n", "not both start_s and end_s"),
        ("video,label,Label\na,b,c\n", "two columns called"),
        ("video,label,start_s,end_s\na,b,1,5,2,5\n", "line 2, has 6 cells"),
        ("video,label\n", "no labels"),
        ('video,label,notes\na,b,"slipped\nc,d,\n', "line 2, has a quote that does not close"),
        ("video,label,in,out\na,b,1,2\n", "has the column 'in'"),
        ("video,label,frames\na,b,120-180\n", "has the column 'frames'"),
        ("a.mp4 fall 1 2\n", "Expected a header"),
    ],
)
def test_ambiguous_files_name_the_cause(tmp_path, text, message):
    (tmp_path / "l.csv").write_text(text)
    with pytest.raises(UsageError, match=message):
        read(tmp_path / "l.csv")


@given(st.integers(0, 10**8))
def test_every_spelling_of_a_time_agrees(milliseconds):
    whole, part = divmod(milliseconds, 1000)
    spellings = [f"{whole}.{part:03}", f"{whole // 60}:{whole % 60:02},{part:03}"]
    spellings += [
        f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}.{part:03}",
        f"{whole:,}.{part:03} s",
    ]
    assert [values.seconds(text) for text in spellings] == pytest.approx([milliseconds / 1000] * 4)


@given(
    st.text("0123456789:.,-e smh", max_size=12)
    | st.sampled_from(["nan", "inf", "1:75", "00:00:01:12"])
)
def test_any_text_is_a_finite_time_or_a_clear_error(text):
    try:
        assert 0 <= values.seconds(text) < float("inf")
    except ValueError as error:
        assert "expected seconds" in str(error)


def test_label_studio_takes_the_last_kept_annotation(tmp_path):
    def annotation(label, **more):
        value = {"ranges": [{"start": 1, "end": 16}], "timelinelabels": [label]}
        return {"result": [{"value": value}], **more}

    annotations = [annotation("old"), annotation("new"), annotation("no", was_cancelled=True)]
    video = "/data/upload/5/b15071cb-My_video.mp4"
    full = {"data": {"video": video}, "annotations": annotations}
    minimal = {"video": video, "id": 1, "videoLabels": [annotations[1]["result"][0]["value"]]}
    (tmp_path / "l.json").write_text(json.dumps([full, minimal]))
    first, second = read(tmp_path / "l.json")
    assert first == second
    assert (first.names[-1], first.label, first.frames) == ("My_video.mp4", "new", (0, 15))


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("clip", [0, 1]),
        ("a/clip.mp4", [0]),
        ("B\\CLIP", [1]),
        ("lip.mp4", []),
        ("v1.2", [2]),
        ("My_cafe\u0301.MOV", [3]),
        ("Twin.mp4", [4]),
        ("id5", [5]),
        ("imported.mp4", [6]),
        ("a/clip.avi", []),
    ],
)
def test_a_video_is_named_by_any_tail(name, found):
    uris = [
        "/x/a/clip.mp4",
        "/x/b/clip.mp4",
        "/x/v1.2.avi",
        "s3://b/my café.mov",
        "/Twin.mp4",
        "/twin.mp4",
        "/imported",
    ]
    assert VideoIndex(uris, [f"id{n}" for n in range(7)]).find(name) == found
