"""The boto3 client, and its errors in users' terms."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from typing import Any

import boto3
import botocore.session
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from botocore.utils import parse_timestamp

from harbatch.errors import StorageError, UsageError

ATTEMPTS = 10


def client() -> Any:
    """Shared by threads, and made again if a program changes its AWS settings."""
    try:
        return _client(frozenset(item for item in os.environ.items() if item[0].startswith("AWS_")))
    except ValueError:  # its message quotes the value, which can hold a password
        raise UsageError(
            "The AWS settings cannot be used. Expected a URL such as https://host:9000 for the "
            "endpoint, and a number for AWS_MAX_ATTEMPTS."
        ) from None


@lru_cache(maxsize=1)
def _client(_environment: frozenset[tuple[str, str]]) -> Any:
    attempts = int(os.environ.get("AWS_MAX_ATTEMPTS", ATTEMPTS))
    config = Config(
        retries={"mode": "standard", "total_max_attempts": attempts},
        max_pool_connections=32,
        connect_timeout=10,
        read_timeout=30,
    )
    session = botocore.session.get_session()
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_date)
    return boto3.Session(botocore_session=session).client("s3", config=config)


def _date(value: Any) -> datetime:
    """botocore's general parser, run on each key's date, is most of the cost of a listing."""
    is_iso = isinstance(value, str) and value.endswith("Z")
    return datetime.fromisoformat(value) if is_iso else parse_timestamp(value)


def address(uri: str) -> dict[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


def status_of(error: ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


@contextmanager
def explained(uri: str) -> Iterator[None]:
    """Only the error's code is passed on: messages can quote keys, signatures and endpoints."""
    try:
        yield
    except ClientError as error:
        code, status = error.response.get("Error", {}).get("Code"), status_of(error)
        if status == 404 and code != "NoSuchBucket":
            raise FileNotFoundError(2, "No such object", uri) from None
        meaning = {
            403: "S3 denied access; check the credentials and the bucket's policy",
            404: "the S3 bucket does not exist",
            412: "the S3 object changed while it was being read",
        }.get(status, "S3 refused the request")
        raise StorageError(f"{meaning} ({code}): {uri}") from None
    except NoCredentialsError:
        raise StorageError(
            f"there are no AWS credentials; set AWS_PROFILE or AWS_ACCESS_KEY_ID: {uri}"
        ) from None
    except (BotoCoreError, Boto3Error) as error:
        raise StorageError(f"the S3 request failed ({type(error).__name__}): {uri}") from None
