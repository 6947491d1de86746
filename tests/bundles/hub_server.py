"""As much of the Hugging Face hub's HTTP API as pushing and pulling use, on loopback."""

import base64
import hashlib
import json
import math
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


@dataclass
class Repo:
    private: bool
    gated: str | bool = False  # or "auto", or "manual"
    granted: bool = True
    commits: dict = field(default_factory=lambda: {"0" * 40: {}})
    branches: dict = field(default_factory=lambda: {"main": "0" * 40})

    def commit(self, branch, files):
        sha = hashlib.sha1(repr((len(self.commits), files)).encode()).hexdigest()
        self.commits[sha] = self.commits[self.branches[branch]] | files
        self.branches[branch] = sha
        return sha

    @property
    def files(self):
        return self.commits[self.branches["main"]]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, body=None, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps({} if body is None else body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def fail(self, fault):
        if fault == "silence":
            self.server.closing.wait()
        elif isinstance(fault, int):
            self.reply(status=fault)
        elif fault != "hang up":
            self.reply(fault)

    def do_GET(self):
        hub = self.server
        path = unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append((self.command, path))
        if hub.fault and hub.fault_at in path and hub.faults_left:
            hub.faults_left -= 1
            return self.fail(hub.fault)
        if path == "/api/validate-yaml":
            return self.reply()
        if path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked['organization']}/{asked['name']}"
            status = 409 if name in hub.repos else 200
            hub.repos.setdefault(name, Repo(bool(asked.get("private") or asked.get("visibility") == "private")))
            return self.reply({"url": f"{hub.url}/{name}"}, status)
        if path.startswith("/large/"):
            hub.large[path.removeprefix("/large/")] = body
            return self.reply()
        if path.endswith(".git/info/lfs/objects/batch"):
            objects = json.loads(body)["objects"]
            return self.reply(
                {"objects": [o | {"actions": {"upload": {"href": f"{hub.url}/large/{o['oid']}"}}} for o in objects]}
            )
        parts = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(\w+)/([^/]+)/?(.*))?", path)
        if not parts or parts[1] not in hub.repos:
            return self.reply(status=404, X_Error_Code="RepoNotFound")
        return self.in_repo(*parts.groups(), body)

    do_HEAD = do_POST = do_PUT = do_GET

    def in_repo(self, name, action, revision, file, body):
        hub, repo = self.server, self.server.repos[name]
        # Anyone may read the description of a gated repository.
        if repo.gated and not repo.granted and action not in (None, "revision", "tree"):
            return self.reply(status=403 if "Authorization" in self.headers else 401, X_Error_Code="GatedRepo")
        if action == "branch":
            repo.branches.setdefault(revision, repo.branches["main"])
            return self.reply()
        sha = repo.branches.get(revision or "main", revision)
        if sha not in repo.commits:
            return self.reply(status=404, X_Error_Code="RevisionNotFound")
        files = repo.commits[sha]
        if action == "preupload":
            modes = {
                f["path"]: "lfs" if f["path"].endswith(".safetensors") else "regular" for f in json.loads(body)["files"]
            }
            return self.reply(
                {"files": [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in modes.items()]}
            )
        if action == "commit":
            added = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] != "header"]
            sha = repo.commit(
                revision,
                {f["path"]: hub.large[f["oid"]] if "oid" in f else base64.b64decode(f["content"]) for f in added},
            )
            return self.reply({"commitUrl": f"{hub.url}/{name}/commit/{sha}", "commitOid": sha})
        if action == "tree":
            return self.reply(
                [
                    {"type": "file", "path": p, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                    for p, c in files.items()
                ]
            )
        if action == "resolve":
            if file not in files:
                return self.reply(status=404, X_Error_Code="EntryNotFound", X_Repo_Commit=sha)
            return self.reply(files[file], ETag=f'"{hashlib.sha1(files[file]).hexdigest()}"', X_Repo_Commit=sha)
        siblings = [{"rfilename": p} for p in files]
        return self.reply({"id": name, "sha": sha, "private": repo.private, "gated": repo.gated, "siblings": siblings})


@contextmanager
def serve():
    """`fault` (a status, a body, "silence" or "hang up") answers each request whose path holds `fault_at`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.url = f"http://127.0.0.1:{hub.server_port}"
        hub.repos = {}
        hub.large = {}
        hub.requests = []
        hub.fault = None
        hub.fault_at = ""
        hub.faults_left = math.inf
        hub.closing = threading.Event()
        threading.Thread(target=hub.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.closing.set()
            hub.shutdown()
