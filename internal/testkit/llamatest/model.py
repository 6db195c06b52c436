"""Writes a one-layer llama model with random weights to the path in its first argument, as wide as its second.

It can only say letters, so its replies are valid UTF-8 and run to the length that was asked for.
"""

import string
import sys

import gguf
import numpy

WIDTH, CONTEXT = 64, 32768
HEADS = WIDTH // 32

tokens = [("<unk>", gguf.TokenType.UNKNOWN), ("<s>", gguf.TokenType.CONTROL), ("</s>", gguf.TokenType.CONTROL)]
tokens += [(f"<0x{byte:02X}>", gguf.TokenType.BYTE) for byte in range(256)]
first_letter = len(tokens)
tokens += [(letter, gguf.TokenType.NORMAL) for letter in string.ascii_lowercase]

writer = gguf.GGUFWriter(sys.argv[1], "llama")
writer.add_block_count(1)
writer.add_context_length(CONTEXT)
writer.add_embedding_length(WIDTH)
writer.add_feed_forward_length(WIDTH)
writer.add_head_count(HEADS)
writer.add_layer_norm_rms_eps(1e-5)
writer.add_tokenizer_model("llama")
writer.add_token_list([text for text, _ in tokens])
writer.add_token_types([kind for _, kind in tokens])
writer.add_token_scores([0.0] * len(tokens))

generator = numpy.random.default_rng(1)


def noise(rows):
    return generator.normal(0, 0.02, (rows, WIDTH)).astype(numpy.float32)


# Every embedding is large in its first dimension, which the output layer turns into a vote for letters.
embeddings, output = noise(len(tokens)), noise(len(tokens))
embeddings[:, 0] = 10
output[first_letter:, 0] = 10
writer.add_tensor("token_embd.weight", embeddings)
writer.add_tensor("output.weight", output)
for name in ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]:
    writer.add_tensor(f"{name}.weight", numpy.ones(WIDTH, numpy.float32))
for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
    writer.add_tensor(f"blk.0.{name}.weight", noise(WIDTH))

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
