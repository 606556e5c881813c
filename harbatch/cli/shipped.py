"""What a cluster runs for `submit`: the job that came inside this copy of the package."""

import sys

from harbatch.cli import main
from harbatch.downloads import SHIPPED

if __name__ == "__main__":
    sys.argv[1:] = ["run", str(SHIPPED / "job.yaml"), "--address", "auto"]
    main()
