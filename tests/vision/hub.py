"""A model hub on the loopback address, and tiny random-weight models to publish on it."""

import hashlib
import json
import string
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
import transformers as hf

TINY = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def write_encoder(directory, seed=0, dtype=torch.float32, **save_options):
    letters = [*string.ascii_lowercase, *string.digits]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    torch.manual_seed(seed)
    hf.BertModel(hf.BertConfig(vocab_size=len(tokens), **TINY)).to(dtype).save_pretrained(directory, **save_options)
    hf.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(directory)
    return directory


def write_backbone(directory, seed=0, dtype=torch.float32):
    torch.manual_seed(seed)
    hf.ViTModel(hf.ViTConfig(image_size=32, patch_size=8, **TINY)).to(dtype).save_pretrained(directory)
    (directory / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3}))
    return directory


def flip_bit(file, offset=-9):
    content = bytearray(file.read_bytes())
    content[offset] ^= 1
    file.write_bytes(content)


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.requests, self.truncates_weights = {}, [], False

    def publish_repository(self, name, directory):
        """Publish the files in `directory` as the main branch of `name`, and return the commit hash."""
        files = {file.name: file.read_bytes() for file in directory.iterdir()}
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[name, commit] = self.commits[name, "main"] = commit, files
        return commit


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        owner, model, *rest = self.path.partition("?")[0].removeprefix("/api/models").strip("/").split("/")
        commit, files = self.server.commits.get((f"{owner}/{model}", rest[1] if rest[1:] else "main"), (None, {}))
        listing = {"id": model, "sha": commit, "siblings": [{"rfilename": file} for file in files]}
        content = files.get(rest[2]) if rest[2:] else commit and json.dumps(listing).encode()
        if content is None:
            return self.send_error(404)
        is_weights = self.path.endswith(".safetensors")
        etag = hashlib.sha256(content) if is_weights else hashlib.sha1(b"blob %d\0%b" % (len(content), content))
        self.send_response(200)
        for name, value in {"Content-Length": len(content), "ETag": etag.hexdigest(), "X-Repo-Commit": commit}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content[:100] if is_weights and self.server.truncates_weights else content)
        return None

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serve_hub():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
