"""Decides what each worker does next, and what becomes of results and crashes."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence

from harbatch.errors import HarbatchError
from harbatch.stages.extract.chains import Chain
from harbatch.stages.extract.messages import Cut, Job
from harbatch.stages.extract.pieces import Part
from harbatch.storage.sources import Source

ATTEMPTS = 3  # alone, before a video that takes its worker down is recorded as failed
MAX_FAILURES_IN_A_ROW = 10
MAX_BATCH_VIDEOS = 64
MAX_BATCH_BYTES = 64 * 2**20


class Schedule:
    """`deliver` gets the parts of each finished video in order, and `discard` any other part."""

    def __init__(
        self,
        videos: Sequence[Source],
        failed_before: Collection[str],
        saved: Sequence[Part],
        deliver: Callable[[list[Part]], None],
        discard: Callable[[list[Part]], None],
    ) -> None:
        self._deliver, self._discard, self._failed_before = deliver, discard, failed_before
        self._urgent: deque[Job] = deque()  # ranges and retries, which run alone
        self._chains: dict[str, Chain] = {}
        self._done: set[str] = set()
        self._attempts: Counter[tuple[str, int]] = Counter()
        self._failures: Counter[str] = Counter()  # by cause, since the last success

        wanted = set(videos) if saved else set()
        usable = [part for part in saved if part.video in wanted and not part.error]
        discard([part for part in saved if part.video not in wanted or part.error])
        for part in sorted(usable, key=lambda part: not part.is_whole):
            self._take(part)
        for chain in list(self._chains.values()):
            self._urgent += chain.first_jobs()
            self._mend(chain)

        begun = self._done | self._chains.keys()
        # Taken from the end: the largest first, so that none is left to run alone at the finish.
        self._queue = [video for video in videos if video.uri not in begun]
        self._queue.sort(key=lambda video: (video.uri not in failed_before, video.size))
        self._queued_bytes = sum(video.size for video in self._queue)
        self.total_bytes = self._queued_bytes + sum(
            job.video.size / self._chains[job.video.uri].count for job in self._urgent
        )

    @property
    def has_work(self) -> bool:
        return bool(self._queue or self._urgent)

    def sample(self, count: int) -> list[str]:
        """The addresses of some of the videos to do."""
        videos = [*(job.video for job in self._urgent), *self._queue]
        return [video.uri for video in videos[:: 1 + len(videos) // count] if video.size]

    def next_task(self, workers: int, most: int = MAX_BATCH_VIDEOS) -> list[Job] | None:
        while self._urgent:
            if (job := self._urgent.popleft()).video.uri not in self._done:
                return [job]
        # Batches shrink towards the end, so that the workers finish together.
        room = min(MAX_BATCH_BYTES, self._queued_bytes / (3 * workers))
        batch: list[Job] = []
        while self._queue and len(batch) < min(most, MAX_BATCH_VIDEOS):
            if (room := room - self._queue[-1].size) < 0 and batch:
                break
            batch.append(Job(self._queue.pop()))
            self._queued_bytes -= batch[-1].video.size
        return batch or None

    def on_cut(self, cut: Cut) -> None:
        if cut.video.uri not in self._chains and cut.video.uri not in self._done:
            chain = self._chains[cut.video.uri] = Chain(
                cut.video, cut.count, running=[Job(cut.video)]
            )
            self._urgent += chain.first_jobs()

    def on_saved(self, task: list[Job], parts: list[Part]) -> None:
        for part in parts:
            job = next(job for job in task if job.video == part.video)
            if part.error and part.is_own_fault and job.seek and job.number:
                self._discard([part])  # it may be the seek that failed: the chain will find out
                continue
            if not part.error:
                self._failures.clear()
            self._take(part, running=job)
            if chain := self._chains.get(part.video.uri):
                self._mend(chain)

    def on_finished(self, task: list[Job]) -> None:
        for job in task:
            if chain := self._chains.get(job.video.uri):
                chain.running.remove(job)
                if not job.seek and not chain.is_complete:
                    reason = "the file decodes differently each time: convert it to H.264"
                    self._take(Part(job.video, error=reason))
                else:
                    self._mend(chain)

    def on_lost(self, task: list[Job], reason: str, is_blameless: bool = False) -> None:
        """Only a video that was alone can be blamed. Those of a batch are tried one by one."""
        for job in task:
            if job.video.uri in self._done:
                continue
            key = (job.video.uri, job.number)
            self._attempts[key] += len(task) == 1 and not is_blameless
            if self._attempts[key] < ATTEMPTS:
                self._urgent.appendleft(job)  # at once, so that a common cause soon shows
            else:
                self._take(Part(job.video, error=reason, is_own_fault=False))

    def check_health(self) -> None:
        for cause, count in self._failures.items():
            if count >= MAX_FAILURES_IN_A_ROW:
                raise HarbatchError(
                    f"Stopped after {count} videos in a row failed for one reason: {cause}. "
                    "Fix that, and run the same command to continue."
                )

    def _take(self, part: Part, running: Job | None = None) -> None:
        uri = part.video.uri
        if uri in self._done:
            self._discard([part])
        elif part.is_whole:
            if part.error and not part.is_own_fault and uri not in self._failed_before:
                self._failures[part.error.partition(": ")[0]] += 1
            self._finish([part])
        else:
            chain = Chain(part.video, part.count, running=[running] if running else [])
            self._chains.setdefault(uri, chain).loose.append(part)

    def _mend(self, chain: Chain) -> None:
        if job := chain.mend():
            self._urgent.appendleft(job)
        elif chain.is_complete:
            parts, chain.linked = chain.linked, []
            self._finish(parts)

    def _finish(self, parts: list[Part]) -> None:
        uri = parts[0].video.uri
        self._done.add(uri)
        # Ranges that were done before the network or the machine failed wait for the next run.
        if (chain := self._chains.pop(uri, None)) and parts[0].is_own_fault:
            self._discard(chain.linked + chain.loose)
        self._deliver(parts)
