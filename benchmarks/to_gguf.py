"""Turns a SmolLM2 or SmolLM3 folder into a GGUF file: `to_gguf.py FOLDER OUT.gguf Q8_0|Q4_0`.

llama.cpp's own converter needs torch. This needs only `gguf`, which local_model.sh installs apart from the project.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf  # type: ignore[import-not-found, unused-ignore]
import numpy as np  # type: ignore[import-not-found, unused-ignore]

# By the model's `model_type`: llama.cpp's names for its architecture and for the way its tokenizer splits text.
FAMILIES = {"llama": ("LLAMA", "smollm"), "smollm3": ("SMOLLM3", "smaug-bpe")}


def add_shape(writer: Any, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def add_tokenizer(writer: Any, config: dict[str, Any], folder: Path, splitter: str) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    kinds = {}
    for token in tokenizer["added_tokens"]:
        vocabulary[token["content"]] = token["id"]
        # <tool_call> is an added token that is not special, and must survive as text.
        kinds[token["content"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if template := json.loads((folder / "tokenizer_config.json").read_bytes()).get("chat_template"):
        writer.add_chat_template(template)


def read_tensors(file: Path) -> Iterator[tuple[str, Any]]:
    raw = np.memmap(file, mode="r")
    data_start = 8 + int.from_bytes(bytes(raw[:8]), "little")
    entries = json.loads(bytes(raw[8:data_start]))
    entries.pop("__metadata__", None)
    for name, entry in entries.items():
        if entry["dtype"] != "BF16":
            raise SystemExit(f"{name} is {entry['dtype']}, and only BF16 is read")
        start, end = (data_start + offset for offset in entry["data_offsets"])
        # numpy has no bfloat16, which is the upper half of a float32.
        bits = np.array(raw[start:end]).view(np.uint16).astype(np.uint32) << 16
        yield name, bits.view(np.float32).reshape(entry["shape"])


def add_tensors(writer: Any, config: dict[str, Any], file: Path, names: Any, quantisation: str) -> None:
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in read_tensors(file):
        # ggml rotates neighbouring dimensions, where transformers rotates the two halves of a head.
        if heads := rotated.get(name.split(".")[-2]):
            tensor = tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        # The embedding is also the output layer, which suffers most from four bits.
        kind = gguf.GGMLQuantizationType["F32" if tensor.ndim == 1 else "Q8_0" if "embed" in name else quantisation]
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), gguf.quantize(tensor, kind), raw_dtype=kind)


def convert(folder: Path, out: Path, quantisation: str) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    architecture, splitter = FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(out, architecture.lower())
    writer.add_name(folder.name)
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantisation}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    add_shape(writer, config)
    add_tokenizer(writer, config, folder, splitter)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture], config["num_hidden_layers"])
    for file in sorted(folder.glob("*.safetensors")):
        add_tensors(writer, config, file, names, quantisation)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[3] not in ("Q8_0", "Q4_0"):
        raise SystemExit(__doc__)
    convert(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
