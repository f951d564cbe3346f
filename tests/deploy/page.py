"""The shell lines of docs/deployment.md, and a reader who runs them."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sysconfig
import textwrap

from tests.deploy.kube import ROOT, SMALL

UNTESTED = ("helm install", "docker build", "docker push")


def sections():
    """The lines under each heading that has any. The first are the reader's choices."""
    found = {}
    for text in (ROOT / "docs/deployment.md").read_text("utf-8").split("\n## "):
        if blocks := re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
            found[text.partition("\n")[0]] = "".join(map(textwrap.dedent, blocks))
    return found


class Reader:
    """Works in a copy of deploy/, whose pods fit a small node."""

    def __init__(self, namespace, folder, environment, **choices):
        self.unread, self._folder = sections(), folder
        self._choices = self.unread.pop("# Deployment")
        assert set(re.findall(r"(\w+)=", self._choices)) == set(choices)
        self._choices += "".join(f"{name}={shlex.quote(one)}\n" for name, one in choices.items())

        shutil.copytree(ROOT / "deploy", folder / "deploy")
        for path in (folder / "deploy").glob("*/*.yaml"):
            text = path.read_text()
            for kind, amounts in SMALL.items():
                text = re.sub(rf"{kind}: {{cpu.*}}", f"{kind}: {json.dumps(amounts)}", text)
            path.write_text(text)

        self._environment = namespace.as_current() | environment
        self._environment["PATH"] = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"

    def follow(self, heading):
        """Runs the next section, and gives what it printed."""
        assert heading == next(iter(self.unread))
        lines = self.unread.pop(heading)
        lines = re.sub(rf"^({'|'.join(UNTESTED)}) (.*\\\n)*.*\n", "", lines, flags=re.MULTILINE)
        printed, said = self._folder / "printed", self._folder / "said"
        with printed.open("w") as stdout, said.open("w") as stderr:
            shell = subprocess.Popen(
                ["bash", "-euxc", self._choices + lines],
                cwd=self._folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        try:
            assert shell.wait() == 0, printed.read_text() + said.read_text()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        return printed.read_text()
