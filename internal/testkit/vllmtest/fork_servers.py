"""Imports vLLM once, which takes long, and then forks a server for each line of JSON on standard input.

It runs in an empty folder beside sleeping_gpu.py. It writes each server's process group to descriptor 3, and kills
them all when its input ends.
"""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = 1000
FILES = {
    "model/config.json": json.dumps({
        "architectures": ["LlamaForCausalLM"], "model_type": "llama", "torch_dtype": "float16", "vocab_size": WORDS,
        "num_hidden_layers": 1, "num_attention_heads": 1, "hidden_size": 8, "intermediate_size": 8,
        "max_position_embeddings": 8192,
    }),
    "model/tokenizer_config.json": json.dumps({"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "1"}),
    # vLLM finds a platform by an entry point.
    "sleeping_gpu-1.dist-info/METADATA": "Name: sleeping_gpu\nVersion: 1\n",
    "sleeping_gpu-1.dist-info/entry_points.txt": "[vllm.platform_plugins]\nsleeping = find_gpu:platform\n",
    "find_gpu.py": "def platform(): return 'sleeping_gpu.SleepingPlatform'\n",
    # vLLM and the programs that it starts import these. conda-forge lacks them, and nothing here needs them.
    "sitecustomize.py": """
import sys
from importlib.machinery import ModuleSpec
from unittest.mock import MagicMock
for name in ("cv2", "prometheus_fastapi_instrumentator", "compressed_tensors", "compressed_tensors.config",
             "compressed_tensors.quantization", "compressed_tensors.transform", "compressed_tensors.utils"):
    sys.modules[name] = MagicMock(__spec__=ModuleSpec(name, None))
""",
}
COMMON_FLAGS = ["--model=model", "--enforce-eager", "--disable-uvicorn-access-log", "--disable-log-requests"]


def write_files():
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    tokenizer = Tokenizer(models.WordLevel({str(word): word for word in range(WORDS)}, unk_token="0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save("model/tokenizer.json")
    exec(FILES["sitecustomize.py"], {})


def main():
    write_files()
    import uvloop
    from vllm.entrypoints.openai import api_server

    parser = api_server.make_arg_parser(api_server.FlexibleArgumentParser())
    # The first look at a model's architecture starts another Python. Its result is kept for the forks.
    api_server.AsyncEngineArgs.from_cli_args(parser.parse_args(COMMON_FLAGS)).create_model_config()
    groups = []
    for line in sys.stdin:
        order = json.loads(line)
        group = os.fork()
        if group == 0:
            os.setsid()
            os.environ.update(SLEEPING_GPU=json.dumps(order["GPU"]), HANG_FILE=order["HangFile"])
            uvloop.run(api_server.run_server(parser.parse_args(COMMON_FLAGS + order["Flags"])))
            os._exit(0)
        groups.append(group)
        os.write(3, b"%d\n" % group)
    # No server has been waited for, so no number has been given to another process.
    for group in groups:
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)


main()
