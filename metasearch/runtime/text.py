"""Make text from models and tools safe to store and to show."""


def well_formed(text: str) -> str:
    """JSON can spell half of a surrogate pair, which no file or database accepts."""
    return text.encode(errors="replace").decode()


def clipped(text: str, most: int) -> str:
    """The start and the end of a text that has over `most` characters."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]} [...] {text[len(text) - most // 2 :]}"
