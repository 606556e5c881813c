"""python jobs/folders_to_labels.py CLASS_FOLDERS ARCHIVE OUT (each local or s3://)"""

import sys

import harbatch

examples, archive, out = sys.argv[1:]
print(harbatch.extract(examples, f"{out}/extract"))
print(harbatch.build(f"{out}/extract", "folders", f"{out}/build"))
print(harbatch.train(f"{out}/build", f"{out}/train"))
print(harbatch.label(archive, f"{out}/train", f"{out}/label"))
