"""Finding, fetching and converting, with a tiny model on a loopback hub."""

import asyncio
import hashlib
import json
import os
import resource
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import gguf
import numpy as np
import pytest
from gguf.vocab import bytes_to_unicode

from checkrein.config import ModelConfig
from checkrein.core.errors import ConfigError
from checkrein.core.money import FREE
from checkrein.core.prompts import Message, Prompt
from checkrein.models.local import LocalModel, convert, is_cached
from checkrein.models.local.weights import choose, locate

CONFIG = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "num_hidden_layers": 1,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-5,
    "vocab_size": 260,
    "eos_token_id": 257,
}
TOKENIZER = {
    "pre_tokenizer": {"type": "ByteLevel"},
    "added_tokens": [{"id": 257, "content": "<|im_end|>", "special": True}],
    "model": {
        "type": "BPE",
        "vocab": {text: index for index, text in enumerate([*bytes_to_unicode().values(), "ab"])},
        "merges": ["a b"],
    },
}
SHAPES = {
    "model.embed_tokens": (260, 64),
    "model.norm": (64,),
    **{f"model.layers.0.{name}_layernorm": (64,) for name in ("input", "post_attention")},
    **{f"model.layers.0.self_attn.{name}_proj": (64, 64) for name in "qo"},
    **{f"model.layers.0.self_attn.{name}_proj": (32, 64) for name in "kv"},
    **{f"model.layers.0.mlp.{name}_proj": (64, 64) for name in ("gate", "up", "down")},
}


def tiny(tokenizer=TOKENIZER, **config):
    """A repository in which each row of each tensor holds its own number over 1024, in bfloat16."""
    header, data = {}, b""
    for name, shape in SHAPES.items():
        numbers = np.indices(shape, np.float32)[0] / 1024
        values = (numbers.view(np.uint32) >> 16).astype("<u2").tobytes()
        span = [len(data), len(data) + len(values)]
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": span}
        data += values
    head = json.dumps(header).encode()
    return {
        "config.json": json.dumps(CONFIG | config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model.safetensors": len(head).to_bytes(8, "little") + head + data,
    }


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        files, name = self.server.files, self.path.rpartition("/")[2]
        if self.path == "/api/models/acme/tiny":
            body = json.dumps({"id": "acme/tiny", "siblings": [{"rfilename": f} for f in files]}).encode()
        else:
            body = files.get(name, b"") if self.path.startswith("/acme/tiny/resolve/") else b""
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", "1" * 40)
        self.end_headers()
        if self.command == "GET":
            self.server.fetched.append(name)
            self.wfile.write(body)

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.fetched = tiny(), []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_TOKEN", "made-up")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        yield server
        server.shutdown()


@pytest.fixture
def converted(tmp_path):
    for name, content in tiny().items():
        (tmp_path / name).write_bytes(content)
    convert.write([tmp_path / "model.safetensors"], tmp_path / "tiny.gguf", "")
    return tmp_path / "tiny.gguf"


def local(source, root):
    return LocalModel("main", ModelConfig(use=f"local:{source}", max_output_tokens=2), root, FREE)


async def answers(model):
    return (await model.send(Prompt("", [Message("user", "Hello")], {"const": "xyz"}))).text == '"x'


async def complaint(source, root):
    with pytest.raises(ConfigError, match=r"^models\.main: [^\n]+$") as raised:
        await local(source, root).prepare()
    return str(raised.value)


def stored(root):
    return [file.name for file in (root / "checkrein/models").iterdir() if file.suffix != ".lock"]


def test_conversion_interleaves_the_halves_of_query_and_key_heads_only(converted):
    rows = {
        tensor.name: (gguf.dequantize(tensor.data, tensor.tensor_type)[..., 0] * 1024).round().tolist()
        for tensor in gguf.GGUFReader(converted).tensors
    }
    head = [row for pair in zip(range(16), range(16, 32), strict=True) for row in pair]
    assert rows["blk.0.attn_k.weight"] == head
    assert rows["blk.0.attn_q.weight"] == head + [row + 32 for row in head]
    assert rows["blk.0.attn_v.weight"] == list(range(32))


async def test_processes_that_start_together_convert_once_and_then_need_no_hub(hub, tmp_path, capfd):
    config = ModelConfig(use="local:acme/tiny")
    assert not is_cached(config, tmp_path)
    await asyncio.gather(*(local("acme/tiny", tmp_path).prepare() for _ in range(3)))
    assert hub.fetched.count("tiny") == 1
    assert stored(tmp_path) == ["acme--tiny.gguf"]
    assert capfd.readouterr().out == ""

    hub.files.clear()
    assert is_cached(config, tmp_path)
    assert await answers(local("acme/tiny", tmp_path))


async def test_only_the_named_file_of_a_repository_is_fetched(hub, converted, tmp_path):
    hub.files = {"tiny-Q4_K_M.gguf": b"other", "tiny-Q8_0.gguf": converted.read_bytes()}
    assert await answers(local("acme/tiny:q8_0", tmp_path))
    assert "tiny-Q4_K_M.gguf" not in hub.fetched


async def test_a_failure_is_not_remembered_once_the_file_is_mended(converted, tmp_path):
    model = local("my model.gguf", tmp_path)
    with pytest.raises(ConfigError, match=r"there is no file .*my model\.gguf"):
        await model.prepare()
    converted.rename(tmp_path / "my model.gguf")
    assert await answers(model)


@pytest.mark.parametrize("size", [0, 100, -5000])
async def test_a_damaged_file_is_a_mistake_and_no_crash(converted, tmp_path, capfd, size):
    converted.write_bytes(converted.read_bytes()[:size])
    capfd.readouterr()
    assert "cannot load tiny.gguf" in await complaint("tiny.gguf", tmp_path)
    assert capfd.readouterr() == ("", "")


async def test_an_unknown_repository_is_named(tmp_path):
    assert "no repository acme/other" in await complaint("acme/other", tmp_path)


async def test_a_hub_that_is_down_points_at_the_network(hub, tmp_path):
    hub.shutdown()
    hub.server_close()
    assert "check the network" in await complaint("acme/tiny", tmp_path)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (tiny(model_type="bert"), "its architecture is bert"),
        (tiny(rope_scaling={"rope_type": "llama3"}), "scales its positions"),
        (tiny(TOKENIZER | {"pre_tokenizer": None}), "its tokenizer"),
        ({"README.md": b"Hello"}, "nothing that can be loaded"),
    ],
)
async def test_what_cannot_be_converted_is_refused_before_its_weights_come(hub, tmp_path, files, cause):
    hub.files = files
    assert cause in await complaint("acme/tiny", tmp_path)
    assert "model.safetensors" not in hub.fetched


async def test_a_damaged_download_leaves_nothing_in_the_cache(hub, tmp_path):
    hub.files["model.safetensors"] = hub.files["model.safetensors"][:-100]
    assert "is damaged" in await complaint("acme/tiny", tmp_path)
    assert stored(tmp_path) == []


async def test_a_conversion_with_no_room_leaves_nothing_in_the_cache(tmp_path):
    await local("acme/tiny", tmp_path).prepare()
    locate("local:acme/tiny", tmp_path).path.unlink()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    starting = asyncio.create_task(complaint("acme/tiny", tmp_path))
    await asyncio.sleep(0)  # The worker has now inherited the limit.
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "make room" in await starting
    assert stored(tmp_path) == []


async def test_a_missing_extra_gives_the_command_before_any_download(hub, tmp_path, monkeypatch):
    (tmp_path / "xllamacpp.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert '"checkrein[local]"' in await complaint("acme/tiny", tmp_path)
    assert hub.fetched == []


@pytest.mark.parametrize("source", ["", "llama3", "a/b/c", "../x", "a b/c"])
async def test_a_name_of_no_known_form_gets_the_forms(tmp_path, source):
    assert "local:OWNER/REPOSITORY" in await complaint(source, tmp_path)


SPLIT = ["Q6_K/m-Q6_K-00001-of-00002.gguf", "Q6_K/m-Q6_K-00002-of-00002.gguf"]
FILES = ["README.md", "m-bf16.gguf", "m-f16.gguf", "m-Q4_K_M.gguf", "mmproj-f16.gguf", *SPLIT]


@pytest.mark.parametrize(
    ("files", "choice", "chosen"),
    [
        (FILES, None, ["m-Q4_K_M.gguf"]),
        (FILES, "F16", ["m-f16.gguf"]),
        (FILES, "m-bf16.gguf", ["m-bf16.gguf"]),
        (FILES, "q6_k", SPLIT),
        (["odd.gguf", "mmproj.gguf"], None, ["odd.gguf"]),
        (["model.safetensors"], None, []),
    ],
)
def test_one_model_is_chosen_among_the_files(files, choice, chosen):
    assert choose(files, choice) == chosen


@pytest.mark.parametrize("choice", [None, "q4_0", "q8_0"])
def test_a_choice_in_doubt_lists_the_files(choice):
    with pytest.raises(ConfigError, match=r"big-q4_0\.gguf, small-q4_0\.gguf"):
        choose(["small-q4_0.gguf", "big-q4_0.gguf"], choice)
