"""Writes IBM's Granite 4.0 350M checkpoint as a Q8_0 GGUF file, chat template included.

The checkpoint calls itself a hybrid mixture of experts, but this size has attention layers
only and no experts, so it is written as llama.cpp's plain `granite` architecture.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  # Importing it lets NumPy read bfloat16.
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from toolhop.errors import SetupError
from toolhop.json_data import Json

Q8_0 = gguf.GGMLQuantizationType.Q8_0

Weights = NDArray[np.float32]


def add_hyperparameters(writer: gguf.GGUFWriter, config: Json) -> None:
    """Describe the shape of the network."""
    if set(config["layer_types"]) != {"attention"} or config["num_local_experts"]:
        raise SetupError("The demo's model has changed its architecture. Use --model.")
    writer.add_name("granite-4.0-350m")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def add_tokenizer(writer: gguf.GGUFWriter, config: Json, source: Path) -> None:
    """Embed the byte-level BPE vocabulary and the chat template."""
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    vocab: dict[str, int] = tokenizer["model"]["vocab"]
    kinds = [gguf.TokenType.NORMAL] * len(vocab)
    for token in tokenizer["added_tokens"]:
        # Control tokens are dropped from generated text; `<tool_call>` has to survive.
        kinds[token["id"]] = (
            gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        )
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")  # llama.cpp's name for this word-splitting pattern.
    writer.add_token_list(sorted(vocab, key=vocab.__getitem__))
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_pad_token_id(config["pad_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template((source / "chat_template.jinja").read_text(encoding="utf-8"))


def pair_rotary_rows(weights: Weights, head_size: int) -> Weights:
    """Reorder each head's rows: the checkpoint rotates (i, i + half), llama.cpp (2i, 2i + 1)."""
    head, position = np.divmod(np.arange(len(weights)), head_size)
    pair, second = np.divmod(position, 2)
    reordered: Weights = weights[head * head_size + second * (head_size // 2) + pair]
    return reordered


def tensors(config: Json, source: Path) -> Iterator[tuple[str, Weights]]:
    """Yield every tensor under its GGUF name. The output layer reuses the embeddings."""
    head_size = config["hidden_size"] // config["num_attention_heads"]
    with safe_open(source / "model.safetensors", framework="numpy") as checkpoint:

        def read(name: str) -> Weights:
            return np.asarray(checkpoint.get_tensor(f"model.{name}.weight"), dtype=np.float32)

        yield "token_embd", read("embed_tokens")
        yield "output_norm", read("norm")
        for index in range(config["num_hidden_layers"]):
            old, new = f"layers.{index}", f"blk.{index}"
            gate, up = np.split(read(f"{old}.shared_mlp.input_linear"), 2)
            yield f"{new}.attn_norm", read(f"{old}.input_layernorm")
            yield f"{new}.attn_q", pair_rotary_rows(read(f"{old}.self_attn.q_proj"), head_size)
            yield f"{new}.attn_k", pair_rotary_rows(read(f"{old}.self_attn.k_proj"), head_size)
            yield f"{new}.attn_v", read(f"{old}.self_attn.v_proj")
            yield f"{new}.attn_output", read(f"{old}.self_attn.o_proj")
            yield f"{new}.ffn_norm", read(f"{old}.post_attention_layernorm")
            yield f"{new}.ffn_gate", gate
            yield f"{new}.ffn_up", up
            yield f"{new}.ffn_down", read(f"{old}.shared_mlp.output_linear")


def convert(source: Path, target: Path) -> None:
    """Write the checkpoint in the `source` folder to the GGUF file `target`."""
    config: Json = json.loads((source / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, arch="granite")
    try:
        add_hyperparameters(writer, config)
        add_tokenizer(writer, config, source)
        for name, weights in tensors(config, source):
            if weights.ndim == 1:  # Norms stay in float32.
                writer.add_tensor(f"{name}.weight", weights)
            else:
                writer.add_tensor(f"{name}.weight", gguf.quantize(weights, Q8_0), raw_dtype=Q8_0)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()
