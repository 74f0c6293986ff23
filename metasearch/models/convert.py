"""Convert a SmolLM2-style or BERT checkpoint from safetensors to the GGUF file that llama.cpp loads."""

import json
import re
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal

from metasearch.errors import InputError

QUANTISATION = gguf.GGMLQuantizationType.Q4_0
_STORED_AS = {
    "BF16": gguf.GGMLQuantizationType.BF16,
    "F16": gguf.GGMLQuantizationType.F16,
    "F32": gguf.GGMLQuantizationType.F32,
}


def check_convertible(folder: Path, name: str) -> None:
    """Refuse a checkpoint that this converter would get wrong. Reads only the small JSON files."""
    config = _json(folder / "config.json")
    tokenizer = _json(folder / "tokenizer.json")
    steps = [step.get("type") for step in (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])]
    is_smollm = config.get("model_type") == "llama" and steps == ["Digits", "ByteLevel"]
    is_bert = config.get("model_type") == "bert" and (tokenizer.get("normalizer") or {}).get("lowercase")
    if not (is_smollm or is_bert) or config.get("rope_scaling"):
        raise InputError(
            f"{name} has no GGUF file, and only SmolLM2-style and uncased BERT checkpoints can be converted. "
            "Name a GGUF repository with --model local:REPO, or pass the path of a .gguf file."
        )


def convert(folder: Path, target: Path) -> None:
    """Write the checkpoint in `folder` to `target`. A language model is quantised; an encoder is too small to."""
    config = _json(folder / "config.json")
    writer = gguf.GGUFWriter(target, config["model_type"])
    is_bert = config["model_type"] == "bert"
    _add_sizes(writer, config)
    if is_bert:
        _add_bert(writer, folder, config)
    else:
        _add_llama(writer, folder, config)
    architecture = gguf.MODEL_ARCH.BERT if is_bert else gguf.MODEL_ARCH.LLAMA
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for shard in sorted(folder.glob("*.safetensors")):
        with SafetensorsLocal(shard) as tensors:
            for name, tensor in tensors.items():
                if name.startswith(("pooler.", "embeddings.position_ids")):
                    continue
                stored = tensor.mmap_bytes().reshape(*tensor.shape[:-1], -1)
                weights = np.asarray(gguf.dequantize(stored, _STORED_AS[tensor.dtype]))
                if name.endswith("q_proj.weight"):
                    weights = _interleave(weights, config["num_attention_heads"])
                elif name.endswith("k_proj.weight"):
                    weights = _interleave(weights, config["num_key_value_heads"])
                kind = gguf.GGMLQuantizationType.F32 if is_bert else _precision(name, weights)
                new_name = names.get_name(name, try_suffixes=(".weight", ".bias")) or name
                writer.add_tensor(new_name, gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _precision(name: str, weights: np.ndarray) -> gguf.GGMLQuantizationType:
    if weights.ndim == 1:
        return gguf.GGMLQuantizationType.F32
    # The embedding doubles as the output layer, where rounding hurts most.
    return gguf.GGMLQuantizationType.Q8_0 if "embed" in name or "lm_head" in name else QUANTISATION


def _interleave(weights: np.ndarray, heads: int) -> np.ndarray:
    """Transformers keeps each head's rotary pairs in two halves; llama.cpp wants them side by side."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def _add_sizes(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])


def _add_bert(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_tokenizer_model("bert")
    vocabulary = _json(folder / "tokenizer.json")["model"]["vocab"]
    # llama.cpp marks the pieces that start a word, where WordPiece marks those that do not.
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_token_list([re.sub(r"^(?!##|\[.+\]$)", "▁", token).removeprefix("##") for token in tokens])
    writer.add_bos_token_id(vocabulary["[CLS]"])
    writer.add_sep_token_id(vocabulary["[SEP]"])
    writer.add_unk_token_id(vocabulary["[UNK]"])


def _add_llama(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    size = config["vocab_size"]
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(size)
    tokenizer = _json(folder / "tokenizer.json")
    special = {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    tokens = {index: text for text, index in tokenizer["model"]["vocab"].items()} | special
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens.get(index, f"[PAD{index}]") for index in range(size)])
    writer.add_token_types(
        [gguf.TokenType.CONTROL if index in special else gguf.TokenType.NORMAL for index in range(size)]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}
