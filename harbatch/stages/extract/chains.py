"""Follows one long video's ranges as they finish in any order, and asks for what is missing."""

from dataclasses import dataclass, field

from harbatch.stages.extract.messages import Job
from harbatch.stages.extract.pieces import Part
from harbatch.storage.sources import Source


@dataclass
class Chain:
    video: Source
    count: int
    linked: list[Part] = field(default_factory=list)  # from the start, each meeting the one before
    loose: list[Part] = field(default_factory=list)
    running: list[Job] = field(default_factory=list)  # or queued

    @property
    def is_complete(self) -> bool:
        return bool(self.linked) and self.linked[-1].following is None

    def first_jobs(self) -> list[Job]:
        """A job for each range that is neither done nor under way."""
        self._link()
        covered = {part.number for part in self.loose} | {job.number for job in self.running}
        numbers = () if self.is_complete else range(self._wanted, self.count)
        jobs = [Job(self.video, number) for number in numbers if number not in covered]
        self.running += jobs
        return jobs

    def mend(self) -> Job | None:
        """Link what can be linked. Returns the job that the chain needs to go on, if it is new."""
        self._link()
        number = self._wanted
        if self.is_complete or any(self._will_bring(job, number) for job in self.running):
            return None
        last = self.linked[-1] if self.linked else None
        # Where a seek found the right frame, it was only the hints that were lacking.
        seek = last is None or any(
            part.number == number and self._meets(part, last) for part in self.loose
        )
        self.running.append(Job(self.video, number, seek, last.undetected if last else []))
        return self.running[-1]

    @property
    def _wanted(self) -> int:
        return (self.linked[-1].following or 0) if self.linked else 0

    def _will_bring(self, job: Job, number: int) -> bool:
        goes_on = not job.seek or job.number >= self.count - 1
        return job.number == number or (goes_on and job.number < number)

    def _link(self) -> None:
        while not self.is_complete:
            if (part := next(filter(self._fits, self.loose), None)) is None:
                return
            self.loose.remove(part)
            self.linked.append(part)

    def _fits(self, part: Part) -> bool:
        if part.number != self._wanted:
            return False
        if not self.linked:
            return True
        last = self.linked[-1]
        return self._meets(part, last) and (not last.undetected or part.hints == last.undetected)

    @staticmethod
    def _meets(part: Part, last: Part) -> bool:
        # Once a seek has failed, the rest comes from the one reading in order.
        may_seek = last.sought or last.number == 0
        return not part.sought or (may_seek and part.first_mark == last.following_mark)
