"""Find, download or convert the embedded model's weights. `python -m` fetches the default ahead of a run."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from metasearch.errors import InputError
from metasearch.runtime.serving import cache_folder

DEFAULT_REPO = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_PREFERRED = ("q4_k_m", "q4_0", "q8_0")
_CHECKPOINT_JSON = ("config.json", "tokenizer.json", "tokenizer_config.json")


def cached_file(repo: str) -> Path:
    return cache_folder() / "models" / f"{quote(repo, safe='')}.gguf"


def gguf_file(model: str, notify: Callable[[str], None]) -> Path:
    """The weights for `local`, `local:REPO` or a path. Once they are cached, no network is used."""
    source = DEFAULT_REPO if model == "local" else model.removeprefix("local:")
    if source.lower().endswith(".gguf"):
        if not Path(source).expanduser().is_file():
            raise InputError(f"There is no file {source}. Check the path of the GGUF file.")
        return Path(source).expanduser()
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", source):
        raise InputError(f"{source!r} is no Hugging Face repository. Write it as in local:{DEFAULT_REPO}.")
    target = cached_file(source)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"):
            if not target.exists():
                notify(f"Downloading {source} from the Hugging Face hub. This happens once.")
                _fetch(source, target, notify)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Could not fetch {source} into {target.parent}: {str(error).splitlines()[0]} "
            "Check its name, the network and the disk, or pass the path of a .gguf file to --model."
        ) from None
    return target


def _fetch(repo: str, target: Path, notify: Callable[[str], None]) -> None:
    from huggingface_hub import hf_hub_download, list_repo_files

    from metasearch.models.convert import check_convertible, convert

    files = list_repo_files(repo)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        done = Path(scratch) / "model.gguf"
        if ready := [name for name in files if name.endswith(".gguf") and not re.search(r"-of-\d|mmproj", name)]:
            best = next((name for kind in _PREFERRED for name in ready if kind in name.lower()), ready[0])
            done.symlink_to(hf_hub_download(repo, best))
        else:
            for name in _CHECKPOINT_JSON:
                folder = Path(hf_hub_download(repo, name)).parent
            check_convertible(folder, repo)
            for name in files:
                if re.fullmatch(r"model[^/]*\.safetensors|chat_template\.jinja", name):
                    hf_hub_download(repo, name)
            notify("Converting it for llama.cpp.")
            convert(folder, done)
        done.replace(target)


if __name__ == "__main__":
    try:
        gguf_file("local", print)
    except InputError as problem:
        raise SystemExit(f"error: {problem}") from None
