"""Embeddings as text. They are rounded to integers, so that a search and its export rank rows alike."""

import base64
import math
import struct
from collections.abc import Sequence
from typing import Any

from metasearch.runtime.model_config import ModelConfig


def embedding_arguments(config: ModelConfig, texts: Sequence[str]) -> dict[str, Any]:
    """Keyword arguments for `litellm.embedding`. Texts are cut to as many bytes as the model takes tokens."""
    cut = [text.encode(errors="replace")[: config.max_tokens].decode(errors="ignore") for text in texts]
    return {"model": config.model, "input": cut} | ({"api_base": config.api_base} if config.api_base else {})


def packed_vectors(response: Any) -> list[str]:
    """A response's vectors, each scaled to one length."""
    found = []
    for item in sorted(response.data, key=lambda item: item["index"]):
        scale = 32767 / (math.hypot(*item["embedding"]) or 1)
        values = [round(value * scale) for value in item["embedding"]]
        found.append(base64.b64encode(struct.pack(f"<{len(values)}h", *values)).decode())
    return found


def unpacked(vector: str) -> tuple[int, ...]:
    data = base64.b64decode(vector)
    return struct.unpack(f"<{len(data) // 2}h", data)


def zero_vector(like: str) -> str:
    return base64.b64encode(bytes(len(base64.b64decode(like)))).decode()
