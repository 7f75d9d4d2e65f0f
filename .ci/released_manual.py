"""Run every example in the manual of the last release, with today's code."""

import re
import subprocess
import tempfile
from contextlib import chdir

RELEASE = "10bbf56"


def git(*arguments):
    return subprocess.run(["git", *arguments], capture_output=True, check=True).stdout.decode()


names = git("ls-tree", "-r", "--name-only", RELEASE, "README.md", "docs").split()
for name in [name for name in names if name.endswith(".md")]:
    page, namespace = git("show", f"{RELEASE}:{name}"), {"__name__": "__main__"}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for example in re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
            exec(compile(example, f"{RELEASE}:{name}", "exec"), namespace)
