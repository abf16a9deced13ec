"""What a signed URL of S3 depends on besides its key: the bucket's region, and how long the credentials last."""

import re
from bisect import bisect_left
from typing import TYPE_CHECKING

from botocore.credentials import Credentials, RefreshableCredentials
from botocore.exceptions import ClientError

from headend.operations.blobstores.s3_errors import status_of

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

# Other servers answer with words such as `default`, which they do not expect in a signature.
_REGION = re.compile(r"[a-z]+(-[a-z0-9]+)+")
_ADVICE = "for longer, give the store an access key"


def region_of(client: "S3Client", bucket: str) -> str:
    """Asks where a bucket is. boto3 follows a bucket to its region when it calls, but not when it signs a URL."""
    try:
        headers = client.head_bucket(Bucket=bucket)["ResponseMetadata"]["HTTPHeaders"]
    except ClientError as error:  # a refusal names the region too
        if status_of(error) in (500, 502, 503, 504):
            raise
        headers = error.response.get("ResponseMetadata", {}).get("HTTPHeaders", {})
    region = headers.get("x-amz-bucket-region", "")
    return region if _REGION.fullmatch(region) else client.meta.region_name


def why_ends_early(credentials: Credentials | None, seconds: int) -> str:
    """A URL ends with the credentials that signed it, whatever time it names."""
    if credentials is None or not credentials.token:
        return ""
    if not isinstance(credentials, RefreshableCredentials):
        return f"the URL ends with the store's temporary credentials, whose end is not known: {_ADVICE}"
    if not credentials.refresh_needed(seconds):
        return ""
    left = bisect_left(range(seconds), True, key=credentials.refresh_needed)  # their end itself is not public
    return f"the URL ends with the store's temporary credentials, in {left} s and not {seconds} s: {_ADVICE}"
