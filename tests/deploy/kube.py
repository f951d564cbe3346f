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

    def as_current(self):
        """The environment in which this is kubectl's current namespace."""
        # Of several files, the first chooses the context, and the others keep the credentials.
        view = self.kubectl("config", "view", "--minify", "-o=json").stdout
        context = json.loads(view)["contexts"][0]["context"] | {"namespace": self.name}
        config = {"current-context": "tester", "contexts": [{"name": "tester", "context": context}]}
        ours = self._folder / "context"
        ours.write_text(json.dumps({"apiVersion": "v1", "kind": "Config"} | config))
        theirs = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
        return os.environ | {"KUBECONFIG": f"{ours}:{theirs}"}

    def make_certificate(self):
        subprocess.run(["sh", ROOT / "deploy/certificates.sh"], env=self.as_current(), check=True)
        self.kubectl("apply", "-f", str(ROOT / "deploy/cluster/tls-settings.yaml"))

    def deploy(self, name, *patches):
        """A folder of deploy/, with our image and with pods that fit a small node."""
        kind, pods = "DaskCluster", ["worker", "scheduler"]
        if name == "job":
            kind, pods = "DaskJob", ["job", *(f"cluster/spec/{pod}" for pod in pods)]
        shrinking = [(kind, f"/spec/{pod}/spec/containers/0/resources", SMALL) for pod in pods]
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

    def start_pod(self, name, image, labels, container=None, has_certificate=False):
        environment = [{"secretRef": {"name": "dtrees-storage"}}]
        container = {"name": name, "image": image, "envFrom": environment} | (container or {})
        spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
        if has_certificate:
            environment.append({"configMapRef": {"name": "dtrees-tls"}})
            container["volumeMounts"] = [{"name": "tls", "mountPath": "/etc/dask-tls"}]
            spec["volumes"] = [{"name": "tls", "secret": {"secretName": "dtrees-tls"}}]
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

    def listening(self, pod):
        """The addresses on which a pod of ours listens, but for those on its loopback."""
        code = """
import json, psutil
sockets = [one.laddr for one in psutil.net_connections() if one.status == "LISTEN"]
print(json.dumps(sorted({one.port for one in sockets if one.ip not in ("127.0.0.1", "::1")})))
"""
        host = self.kubectl("get", pod, "-o=jsonpath={.status.podIP}").stdout
        return [(host, port) for port in json.loads(self.python(pod, code).stdout)]

    def workers(self):
        return self.pods("worker")

    def pods(self, component):
        label = f"dask.org/component={component}"
        return self.kubectl("get", "pods", "-l", label, "-o", "name").stdout.split()

    def remove_clusters(self):
        self.kubectl("delete", "daskautoscalers,daskjobs,daskclusters", "--all")
        self.kubectl("delete", "pods", "-l", "dask.org/component", "--grace-period=1")
        wait_until(lambda: not self.workers() and not self.pods("scheduler"), 120)
