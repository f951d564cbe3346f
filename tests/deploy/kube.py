"""A namespace of its own in the cluster that KUBECONFIG names."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

from tests.support import wait_until

ROOT = Path(__file__).parents[2]
SMALL = {"requests": {"cpu": "50m", "memory": "256Mi"}, "limits": {"cpu": "1", "memory": "2Gi"}}


class Namespace:
    def __init__(self, name, folder):
        self.name, self._folder = name, folder

    def kubectl(self, *arguments, text=None, check=True):
        command = ["kubectl", "--namespace", self.name, *arguments]
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=500)
        assert not (check and done.returncode), done.stderr
        return done

    def apply(self, manifest):
        self.kubectl("apply", "-f", "-", text=json.dumps({"apiVersion": "v1", **manifest}))

    def secret(self, name, values):
        self.apply({"kind": "Secret", "metadata": {"name": name}, "stringData": values})

    def deploy(self, name, *patches):
        """A folder of deploy/, with our image and with pods that fit a small node."""
        shrinking = [
            ("DaskCluster", f"/spec/{pod}/spec/containers/0/resources", SMALL)
            for pod in ("worker", "scheduler")
        ]
        image, _, tag = os.environ["IMAGE"].rpartition(":")
        overlay = {
            "resources": [os.path.relpath(ROOT / "deploy" / name, self._folder)],
            "images": [{"name": "dtrees", "newName": image, "newTag": tag}],
            "patches": [
                {
                    "target": {"kind": kind},
                    "patch": json.dumps([{"op": "replace", "path": path, "value": value}]),
                }
                for kind, path, value in (*shrinking, *patches)
            ],
        }
        (self._folder / "kustomization.yaml").write_text(json.dumps(overlay))
        self.kubectl("apply", "-k", str(self._folder))

    def start_pod(self, name, image, labels, container=None):
        environment = [{"secretRef": {"name": "dtrees-storage"}}]
        container = {"name": name, "image": image, "envFrom": environment} | (container or {})
        spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
        self.apply({"kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec})
        self.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=120s")

    def python(self, pod, code, check=True):
        entry = ["sh", "/opt/dtrees/entrypoint.sh", "python", "-"]
        return self.kubectl("exec", "-i", pod, "--", *entry, text=code, check=check)

    @contextlib.contextmanager
    def forwarded(self, pod, port):
        """Gives a port on loopback that leads to the pod's."""
        command = ["kubectl", "--namespace", self.name, "port-forward", pod, f":{port}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())[1]
            finally:
                process.kill()

    def workers(self):
        return self.kubectl(
            "get", "pods", "-l", "dask.org/component=worker", "-o", "name"
        ).stdout.split()

    def remove_clusters(self):
        self.kubectl("delete", "daskautoscalers,daskjobs,daskclusters", "--all")
        self.kubectl("delete", "pods", "-l", "dask.org/component", "--grace-period=1")
        wait_until(lambda: not self.workers(), 120)
