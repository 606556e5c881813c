"""Ray's Jobs API: submitting, following, listing and stopping."""

import asyncio
import json
import logging
import os
import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest.mock import patch

import aiohttp
from packaging.version import Version
from ray.exceptions import AuthenticationError
from ray.job_submission import JobStatus, JobSubmissionClient

from harbatch.cluster import session, survey
from harbatch.errors import HarbatchError, UsageError

OLDEST = {"python": "3.11", "ray": "2.61"}
SURVEY_TIMEOUT_S = 120.0
HEARTBEAT_S = 20.0
REQUEST_TIMEOUT_S = 120.0


@dataclass(frozen=True)
class Job:
    id: str
    file: str
    state: str  # pending, running, done, failed or stopped
    started: str
    exit_code: int = 0
    message: str = ""  # Ray's, where the job never ran

    def __str__(self) -> str:
        ending = f" (exit code {self.exit_code})" * bool(self.exit_code)
        line = f"{self.id}  {self.started}  {self.file}: {self.state}{ending}"
        return f"{line}\n{self.message}".strip()


class _Client(JobSubmissionClient):
    def _do_request(self, *arguments: Any, **options: Any) -> Any:
        return super()._do_request(*arguments, **{"timeout": REQUEST_TIMEOUT_S, **options})


class Jobs:
    def __init__(self, address: str) -> None:
        if not re.fullmatch(r"https?://[^@/?#\s]+(/[^@?#\s]*)?", address):
            raise UsageError(  # it is not quoted, since it may hold a password
                "--address must be the cluster's dashboard, such as http://127.0.0.1:8265, with "
                "no password in it. A token goes in RAY_AUTH_TOKEN."
            )
        self.address, token = address, session.token()
        for name in ("dashboard.modules.dashboard_sdk", "dashboard.modules.job.sdk", "_private"):
            logging.getLogger(f"ray.{name}").setLevel(logging.ERROR)
        # Ray lets these variables override the address that it is given.
        with self._explained(UsageError), patch.dict(os.environ, RAY_API_SERVER_ADDRESS=address):
            try:
                self._client = _Client(address)
            except AuthenticationError:
                if not token:
                    raise
                headers = {"Authorization": f"Bearer {token}"}
                self._client = _Client(address, headers=headers)

    @contextmanager
    def _explained(self, kind: type[HarbatchError] = HarbatchError) -> Iterator[None]:
        try:
            yield
        except AuthenticationError:
            raise kind(
                f"The cluster at {self.address} needs its token. Put it in RAY_AUTH_TOKEN, in a "
                "file that RAY_AUTH_TOKEN_PATH names, or in ~/.ray/auth_token."
            ) from None
        except (OSError, aiohttp.ClientError, KeyError):
            raise kind(
                f"No Ray dashboard answers at {self.address}. Forward its port, 8265, with "
                "`kubectl port-forward` or `ray dashboard`."
            ) from None
        except RuntimeError as error:
            raise kind(f"The cluster at {self.address} refused: {str(error)[-400:]}") from None

    def survey(self, requirements: Sequence[str], paths: Sequence[str]) -> dict[str, Any]:
        """Which of these its head node lacks, and its versions."""
        with tempfile.TemporaryDirectory() as folder:
            shutil.copyfile(survey.__file__, Path(folder, "survey.py"))
            asked = {"requirements": requirements, "paths": paths}
            Path(folder, "asked.json").write_text(json.dumps(asked), "utf-8")
            name = self.submit("python survey.py", {"working_dir": folder}, {})
        deadline = time.monotonic() + SURVEY_TIMEOUT_S
        with self._explained(UsageError):
            while not self._client.get_job_status(name).is_terminal():
                if time.monotonic() > deadline:
                    self._client.stop_job(name)
                    raise UsageError(f"The cluster at {self.address} does not start jobs.")
                time.sleep(0.2)
            said = self._client.get_job_logs(name)
            self._client.delete_job(name)
        if survey.MARK not in said:
            raise UsageError(f"The cluster at {self.address} cannot run Python: {said[-400:]}")
        facts = json.loads(said.partition(survey.MARK)[2].splitlines()[0])
        for program, oldest in OLDEST.items():
            if Version(facts[program]) < Version(oldest):
                raise UsageError(
                    f"The cluster has {program} {facts[program]}; expected {oldest} or newer."
                )
        return facts

    def submit(self, command: str, environment: dict[str, Any], about: dict[str, str]) -> str:
        with self._explained():
            return self._client.submit_job(
                entrypoint=command,
                submission_id=f"harbatch-{uuid.uuid4().hex[:8]}",
                runtime_env=environment,
                metadata=about,
            )

    def all(self) -> list[Job]:
        """harbatch's own, oldest first."""
        with self._explained():
            found = [job for job in self._client.list_jobs() if "harbatch" in (job.metadata or {})]
        return [_job(job) for job in sorted(found, key=lambda job: job.start_time or 0)]

    def get(self, name: str) -> Job:
        for job in self.all():
            if job.id == name:
                return job
        raise UsageError(f"{self.address} has no job {name!r}; `harbatch jobs list` shows them.")

    def stop(self, name: str) -> Job:
        self.get(name)
        with self._explained():
            self._client.stop_job(name)
        return self.follow(name, lambda _: None)

    def follow(self, name: str, show: Callable[[str], None]) -> Job:
        """Shows its log from the start, until it ends. Leaving does not stop it."""

        async def tail() -> None:
            async for text in self._client.tail_job_logs(name):
                show(text)

        async def watch() -> None:
            """Ray's log stream has no heartbeat, so a connection can die without a word."""
            tailing, has_ended = asyncio.create_task(tail()), False
            while not (await asyncio.wait([tailing], timeout=HEARTBEAT_S))[0]:
                if has_ended:
                    return
                has_ended = self._client.get_job_status(name).is_terminal()
            await tailing

        self.get(name)
        try:
            with self._explained():
                asyncio.run(watch())
            if (job := self.get(name)).state not in ("pending", "running"):
                return job
        except HarbatchError:
            pass
        raise HarbatchError(f"The connection was lost. {self.way_back(name)}")

    def way_back(self, name: str) -> str:
        return (
            f"The job goes on without it. To reattach:\n"
            f"  harbatch jobs logs {name} --address {self.address}"
        )


def _job(details: Any) -> Job:
    state, code, message = str(details.status).lower(), details.driver_exit_code, ""
    if details.status == JobStatus.STOPPED:
        code = 143
    elif details.status == JobStatus.SUCCEEDED or code == 3:  # Ray calls any other code a failure
        state = "done"
    elif details.status == JobStatus.FAILED and (code or 0) <= 0:
        code, message = 1, details.message or ""
    started = datetime.fromtimestamp((details.start_time or 0) / 1000).strftime("%Y-%m-%d %H:%M")
    return Job(details.submission_id, details.metadata["job"], state, started, code or 0, message)
