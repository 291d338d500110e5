"""OpenAI's files and batches routes, on the mock model. The `openai` SDK checks them in a test."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from email import message_from_bytes
from itertools import count
from urllib.parse import parse_qs

from tests.support.mock_server import Http, MockServer, error

PAGE = 2
"""Small, so that a client has to turn pages."""


@dataclass
class BatchServer(MockServer):
    most_queued: int = 50_000
    """Calls, over the batches that are under way."""
    ends: Callable[[int], tuple[str, float]] = lambda number: ("completed", 1.0)
    """For the nth batch, its last status and the share of its calls that it runs."""
    after: Callable[[str], Http | str | None] = lambda step: None
    """Called once a step has had its effect. It may give a fault, in place of the reply."""

    files: dict = field(default_factory=dict, init=False)
    batches: dict = field(default_factory=dict, init=False)
    billed: list = field(default_factory=list, init=False)
    """The body of each call that a batch has answered."""

    def __post_init__(self):
        super().__post_init__()
        self._numbers, self._lines = count(1), {}

    async def _route(self, call, reader):
        path, _, query = call.target.removeprefix(f"{self.root}/").partition("?")
        match call.method, *path.split("/"):
            case "POST", "files":
                step, reply = "upload", self._upload(call)
            case "POST", "batches":
                step, reply = "create", self._create(call.body)
            case "GET", ("files" | "batches") as kind:
                records = [own for own, _ in self.files.values()]
                step, reply = (
                    "list",
                    _page(records if kind == "files" else self.batches.values(), query),
                )
            case "GET", "batches", name if name in self.batches:
                step, reply = "poll", self._advance(self.batches[name])
            case "GET", "files", name, "content" if name in self.files:
                step, reply = "download", self.files[name][1]
            case "DELETE", "files", name if self.files.pop(name, None):
                step, reply = "delete", {"id": name, "object": "file", "deleted": True}
            case _:
                return await super()._route(call, reader)
        return self.after(step) or (reply if isinstance(reply, Http) else Http(200, reply))

    def _upload(self, call):
        head = f"Content-Type: {call.headers['content-type']}\r\n\r\n".encode()
        parts = message_from_bytes(head + call.content).get_payload()
        named = {part.get_param("name", header="content-disposition"): part for part in parts}
        name = named["file"].get_filename()
        if named["purpose"].get_payload() != "batch" or not name.endswith(".jsonl"):
            return error(400, "Invalid file format for Batch API. Must be .jsonl")
        return self._keep(name, "batch", named["file"].get_payload(decode=True).decode())

    def _keep(self, name, purpose, text):
        record = {"id": f"file-{next(self._numbers)}", "object": "file", "filename": name}
        record |= {"purpose": purpose, "bytes": len(text), "created_at": 0, "status": "processed"}
        self.files[record["id"]] = record, text
        return record

    def _create(self, body):
        if body["input_file_id"] not in self.files:
            return error(400, "Cannot find the file.", param="file_id")
        lines = [*map(json.loads, self.files[body["input_file_id"]][1].splitlines())]
        assert len({line["custom_id"] for line in lines}) == len(lines)
        assert len({line["body"]["model"] for line in lines}) == 1
        assert {(line["method"], line["url"]) for line in lines} == {("POST", body["endpoint"])}
        assert not any(line["body"].get("stream") for line in lines)
        batch = {**body, "id": f"batch_{len(self.batches)}", "object": "batch", "created_at": 0}
        batch["request_counts"] = {"total": len(lines), "completed": 0, "failed": 0}
        if len(lines) + sum(map(len, self._lines.values())) > self.most_queued:
            problem = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}
            self.batches[batch["id"]] = {**batch, "status": "failed", "errors": {"data": [problem]}}
        else:
            self.batches[batch["id"]] = {**batch, "status": "validating"}
            self._lines[batch["id"]] = lines
        return {**batch, "status": "validating"}

    def _advance(self, batch):
        if batch["status"] == "validating":
            batch["status"] = "in_progress"
        elif batch["status"] == "in_progress":
            batch["status"], share = self.ends(int(batch["id"].removeprefix("batch_")))
            random.Random(0).shuffle(lines := self._lines.pop(batch["id"]))
            run = round(share * len(lines))
            results = [*map(self._run, lines[:run]), *map(_expired, lines[run:])]
            for kind, wanted in (("output", True), ("error", False)):
                own = [json.dumps(line) + "\n" for worked, line in results if worked == wanted]
                batch["request_counts"]["completed" if wanted else "failed"] = len(own)
                if own and (wanted or batch["status"] != "cancelled"):
                    kept = self._keep(f"{kind}.jsonl", "batch_output", "".join(own))
                    batch[f"{kind}_file_id"] = kept["id"]
        return batch

    def _run(self, line):
        body = {k: v for k, v in line["body"].items() if k not in self.dialect.ignores}
        if not (reply := self.faults(body) or self._refusal(body)):
            seed = body.get("seed") or 0
            reply = Http(200, self._complete(body, range(seed, seed + body.get("n", 1))))
            self.billed.append(body)
        response = {"status_code": reply.status, "request_id": "req", "body": reply.body}
        return reply.status == 200, _result(line, response, None)


def _expired(line):
    words = "This request could not be executed before the completion window expired."
    return False, _result(line, None, {"code": "batch_expired", "message": words})


def _result(line, response, problem):
    return {"id": "req", "custom_id": line["custom_id"], "response": response, "error": problem}


def _page(records, query):
    records, after = [*records][::-1], parse_qs(query).get("after", [None])[0]
    first = [record["id"] for record in records].index(after) + 1 if after else 0
    data = records[first : first + PAGE]
    return {"object": "list", "data": data, "has_more": first + PAGE < len(records)}
