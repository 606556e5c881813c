import io
import socket
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harbatch.errors import VideoError
from harbatch.video import container, timeline
from harbatch.video.opening import open_video
from tests.support import media

FORMS = {
    "plain.mp4": {},
    "b_frames.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "h264.avi": {},
    "stream.ts": {},
    "program.mpg": {"codec": "mpeg2video", "options": {"bf": "2"}},
    "raw.h264": {},
    "ten_bit.mkv": {"pixels": "yuv420p10le"},
    "full_range.avi": {"codec": "mjpeg", "pixels": "yuvj422p"},
    "rgb.mov": {"codec": "png", "pixels": "rgb24"},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"cpu-used": "8", "deadline": "realtime"}},
    "fragmented.mp4": {"container": {"movflags": "frag_keyframe+empty_moov"}},
}


@pytest.fixture(scope="module")
def pictures(walk):
    return [cv2.GaussianBlur(picture, (0, 0), 1.5) for picture in walk[:40]]


def assert_shows(frames, pictures, limit=6):
    assert [frame.index for frame in frames] == list(range(len(pictures)))
    for frame, expected in zip(frames, pictures, strict=True):
        assert media.difference(media.picture(frame), expected) < limit


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_frames_and_times(tmp_path, pictures, name):
    path = media.write(tmp_path / name, pictures, **FORMS[name])
    frames = media.read(path)
    assert_shows(frames, pictures)
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(40) / 30, abs=0.002)
    assert media.damage_of(path) == (40, None)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_display_matrix_is_applied(tmp_path, pictures, turns, mirrored):
    stored = [np.rot90(p[:, ::-1] if mirrored else p, -turns) for p in pictures[:2]]

    def tag(stream):
        stream.set_display_rotation(90 * turns, hflip=mirrored)

    assert_shows(media.read(media.write(tmp_path / "v.mp4", stored, prepare=tag)), pictures[:2])


def test_pixel_aspect_stretches_the_width(tmp_path, pictures):
    def tag(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    stored = [cv2.resize(picture, (256, 256)) for picture in pictures[:2]]
    assert_shows(media.read(media.write(tmp_path / "v.mp4", stored, prepare=tag)), pictures[:2])


def test_variable_rate_and_late_start(tmp_path, pictures):
    path = media.write(tmp_path / "v.mkv", pictures[:4], ticks=[600, 601, 605, 690])
    assert [f.time_s for f in media.read(path)] == pytest.approx([0, 1 / 30, 5 / 30, 3], abs=0.001)


def test_joined_recordings_keep_the_first_size_and_one_clock(tmp_path, pictures):
    first = media.write(tmp_path / "a.ts", pictures)
    second = media.write(tmp_path / "b.ts", [cv2.resize(p, (384, 192)) for p in pictures])
    (tmp_path / "joined.ts").write_bytes(first.read_bytes() + second.read_bytes())
    frames = media.read(tmp_path / "joined.ts")
    assert_shows(frames, pictures * 2)
    assert frames[-1].time_s == pytest.approx(79 / 30, abs=0.002)


def test_interlaced_video_shows_one_instant(tmp_path, pictures):
    woven = pictures[0].copy()
    woven[1::2] = 255 - woven[1::2]
    options = {"flags": "+ildct+ilme", "x264-params": "tff=1"}
    frames = media.read(media.write(tmp_path / "v.ts", [woven] * 2, options=options))
    assert media.difference(media.picture(frames[0])[..., 1], pictures[0][..., 1]) < 15


@pytest.mark.parametrize("transfer", [16, 18])
def test_hdr_is_tone_mapped(tmp_path, pictures, transfer):
    to_bt2020 = np.array(
        [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
    )
    nits = 203 * (pictures[0] / 255) ** 2.4 @ to_bt2020.T
    if transfer == 16:
        power = (nits / 10_000) ** 0.15930176
        code = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        scene = (nits / 1000) ** (1 / 1.2)
        bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-6)) + 0.55991073
        code = np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)
    coded = np.round(255 * code).astype(np.uint8)
    (frame,) = media.read(media.write(tmp_path / "v.mkv", [coded], pixels="yuv420p10le"))
    frame.transfer = transfer
    shown = media.picture(frame)
    assert media.difference(shown, pictures[0]) < min(9, media.difference(coded, pictures[0]) / 2)


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.avi", "v.flv"])
def test_a_file_that_ends_early_keeps_its_frames(tmp_path, pictures, name):
    index_first = {"movflags": "frag_keyframe+empty_moov"} if name == "v.mp4" else {}
    path = media.write(tmp_path / name, pictures, options={"g": "10"}, container=index_first)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * 0.62)])
    frames, damage = media.damage_of(path)
    assert 15 < frames < 40
    assert damage


def test_garbage_in_the_middle_is_damage(tmp_path, pictures):
    path = media.write(tmp_path / "v.mp4", pictures, options={"g": "10"})
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 5000] = np.random.default_rng(0).bytes(5000)
    path.write_bytes(data)
    frames, damage = media.damage_of(path)
    assert frames > 25
    assert "damaged" in damage


def test_unreadable_files_say_why(tmp_path, pictures):
    whole = media.write(tmp_path / "v.mp4", pictures).read_bytes()
    sound = io.BytesIO()
    with av.open(sound, "w", format="matroska") as output:
        stream = output.add_stream("pcm_s16le", 8000)
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), layout="mono")
        samples.sample_rate = 8000
        output.mux(stream.encode(samples))
    for data, reason in [
        (b"", "empty"),
        (b"<html>404</html>", "not a video"),
        (whole[: len(whole) // 2], "index is missing"),
        (sound.getvalue(), "no video stream"),
    ]:
        with pytest.raises(VideoError, match=reason), open_video(io.BytesIO(data)):
            pass


def test_scripts_in_disguise_open_nothing(tmp_path, pictures, monkeypatch):
    media.write(tmp_path / "private.ts", pictures)
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"
        for text in (
            "ffconcat version 1.0\nfile private.ts\n",
            *map(playlist.format, (url, "private.ts")),
        ):
            (tmp_path / "v.mp4").write_text(text)
            with pytest.raises(VideoError, match="playlist"):
                media.read(tmp_path / "v.mp4")
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_picture_over_the_limit_is_refused(tmp_path, pictures, monkeypatch):
    monkeypatch.setattr(container, "MAX_PIXELS", 100_000)
    with pytest.raises(VideoError, match="too large"):
        media.read(media.write(tmp_path / "v.mp4", pictures[:2]))


def test_a_failed_read_is_not_the_end_of_the_video(tmp_path, pictures):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if 0.5 < self.tell() / len(self.getvalue()) < 0.8:
                raise OSError(5, "Input/output error")
            return super().read(min(size, 4096))

    data = media.write(tmp_path / "v.mkv", pictures, options={"g": "5"}).read_bytes()
    with pytest.raises(OSError, match="Input/output"), open_video(Failing(data)) as reader:
        list(reader.frames())


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.ts", "v.avi"])
def test_seeking_gives_the_frames_of_reading_in_order(tmp_path, pictures, name):
    path = media.write(tmp_path / name, pictures * 2, fps=10, options={"g": "25"})
    with path.open("rb") as file, open_video(file) as reader:
        sought = list(reader.frames(4.45))
    for frame, expected in zip(sought, media.read(path)[45:], strict=True):
        assert frame.time_s == expected.time_s
        assert np.array_equal(frame.planes[0], expected.planes[0])


@given(
    st.lists(st.none() | st.floats(-1e4, 1e4), max_size=60), st.sampled_from([0, 16]), st.booleans()
)
def test_any_timestamps_become_increasing(stamps, reorder, may_jump):
    repaired = list(
        timeline.repaired(zip(stamps, range(99), strict=False), 0.04, reorder, may_jump)
    )
    assert [picture for _, picture in repaired] == list(range(len(stamps)))
    assert (np.diff([time for time, _ in repaired]) > 0).all()


@pytest.mark.parametrize("name", FORMS)
def test_decord_agrees_with_pyav_or_refuses(tmp_path, pictures, name):
    pytest.importorskip("decord")
    path = media.write(tmp_path / name, pictures, **{"options": {"g": "12"}} | FORMS[name])
    if name in ("plain.mp4", "vp9.webm", "fragmented.mp4"):
        frames, expected = media.read(path, "decord"), media.read(path)
        assert [f.time_s for f in frames] == [f.time_s for f in expected]
        assert_shows(frames, [media.picture(frame) for frame in expected], limit=2)
    else:
        with pytest.raises(VideoError, match="use --decoder pyav"):
            media.read(path, "decord")


def test_an_edit_list_hides_frames_and_decord_refuses_it(tmp_path, pictures):
    path = media.write(tmp_path / "v.mp4", pictures, ticks=range(-10, 30))
    assert_shows(media.read(path), pictures[10:])
    with pytest.raises(VideoError, match="edit list"):
        media.read(path, "decord")


def test_the_nvdec_reader_takes_nv12_planes_as_they_are(tmp_path, walk):
    from harbatch.video.container import open_stream
    from harbatch.video.nvdec_reader import NvdecReader

    class AsFromNvdec(NvdecReader):
        def _decoded(self):
            return (picture.reformat(format="nv12") for picture in super()._decoded())

    path = media.write(tmp_path / "v.mp4", walk[:3])
    with path.open("rb") as file, open_stream(file) as opened:
        frames = list(AsFromNvdec(opened).frames())
    for found, expected in zip(frames, media.read(path), strict=True):
        assert np.array_equal(media.picture(found), media.picture(expected))
        assert all(map(np.array_equal, found.on_device, expected.planes))
