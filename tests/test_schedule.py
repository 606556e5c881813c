import pytest
from hypothesis import given
from hypothesis import strategies as st

from harbatch import HarbatchError
from harbatch.stages.extract.messages import Cut
from harbatch.stages.extract.pieces import Part
from harbatch.stages.extract.schedule import MAX_FAILURES_IN_A_ROW, Schedule
from harbatch.storage.sources import Source

VIDEOS = [Source(f"/{n}.mp4", n + 1, "stamp") for n in range(30)]


def fail_all(failed_before=(), **failure):
    delivered = []
    schedule = Schedule(VIDEOS, failed_before, [], delivered.append, lambda parts: None)
    while task := schedule.next_task(workers=1, most=1):
        schedule.on_saved(
            task, [Part(task[0].video, error=f"denied: {task[0].video.uri}", **failure)]
        )
        schedule.check_health()
    return len(delivered)


def test_failures_in_a_row_stop_the_run_unless_they_are_the_videos_own():
    with pytest.raises(HarbatchError, match=f"{MAX_FAILURES_IN_A_ROW} videos in a row .* denied"):
        fail_all(is_own_fault=False)
    assert fail_all(is_own_fault=True) == 30
    assert fail_all({video.uri for video in VIDEOS}, is_own_fault=False) == 30


def test_large_videos_start_first_and_small_ones_share_a_task():
    schedule = Schedule([*VIDEOS, Source("/big.mp4", 10**9, "")], (), [], print, lambda parts: None)
    assert [job.video.uri for job in schedule.next_task(2)] == ["/big.mp4"]
    assert [job.video.size for job in schedule.next_task(2)] == [30, 29]


@given(st.integers(1, 6), st.integers(1, 6), st.sets(st.integers(1, 5)), st.randoms())
def test_ranges_in_any_order_with_restarts_give_each_once(promised, real, bad_seeks, random):
    """The header may promise too many ranges or too few, and some seeks find the wrong frame."""
    video, stored, delivered = VIDEOS[0], [], []

    def discard(parts):
        for part in parts:
            stored.remove(part)

    def work(job):
        if job.number == 0 and promised > 1:
            yield schedule.on_cut(Cut(video, promised))
        sought = job.seek and job.number > 0
        end = real if not job.seek or job.number >= promised - 1 else min(real, job.number + 1)
        for n in range(job.number, end):
            mark = "wrong" if sought and job.number in bad_seeks else str(n)
            part = Part(video, n, promised, n + 1 if n + 1 < real else None, sought=sought)
            part.first_mark, part.following_mark, part.piece = (
                mark,
                str(n + 1),
                str(random.random()),
            )
            stored.append(part)
            yield schedule.on_saved([job], [part])
        yield schedule.on_finished([job])

    for steps in (random.randint(0, 8), 1000):
        if delivered:
            break
        schedule, running = Schedule([video], (), list(stored), delivered.append, discard), []
        for _ in range(steps):
            while len(running) < 3 and (task := schedule.next_task(3)):
                running.append(work(task[0]))
            if running and next(worker := random.choice(running), "done") == "done":
                running.remove(worker)
    (parts,) = delivered
    in_order = [not part.sought for part in parts[1:]]
    assert in_order == sorted(in_order)
    assert [part.first_mark for part in parts] == [str(n) for n in range(real)]
    assert sorted(map(id, stored)) == sorted(map(id, parts))


def test_ranges_outlive_a_failure_that_is_not_the_videos_own():
    video, delivered, discarded = VIDEOS[0], [], []
    schedule = Schedule([video], (), [Part(video, 0, 2, 1)], delivered.append, discarded.extend)
    failure = Part(video, error="denied", is_own_fault=False)
    schedule.on_saved(schedule.next_task(1), [failure])
    assert (delivered, discarded) == ([[failure]], [])


def test_a_crash_that_every_video_meets_soon_stops_the_run():
    schedule, crashes = Schedule(VIDEOS, (), [], lambda parts: None, lambda parts: None), 0
    with pytest.raises(HarbatchError, match="crashed"):
        while task := schedule.next_task(workers=0.01):
            crashes += 1
            schedule.on_lost(task, "crashed")
            schedule.check_health()
    assert crashes == 1 + 3 * MAX_FAILURES_IN_A_ROW


def test_lost_nodes_blame_no_video():
    delivered = []
    schedule = Schedule([Source("/a.mp4", 1, "1")], (), [], delivered.append, lambda parts: None)
    for _ in range(10):
        schedule.on_lost(schedule.next_task(1), "the worker crashed", is_blameless=True)
    assert not delivered
    assert schedule.has_work
