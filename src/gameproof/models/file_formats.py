"""Tell another library's model file by its first bytes."""

import re
from pathlib import Path
from typing import Literal, TypeAlias

Format: TypeAlias = Literal["LightGBM", "XGBoost", "CatBoost", "skops", "pickle"]
_OPENINGS: dict[Format, bytes] = {
    "LightGBM": rb"(\xef\xbb\xbf)?tree\r?\n",
    "XGBoost": rb'\s*\{\s*"learner"\s*:\s*\{|\{L\x00{7}\x07learner',
    "CatBoost": (
        rb'CBM1|(\xef\xbb\xbf)?\s*\{\s*"'
        rb'(ctr_data|features_info|model_info|oblivious_trees|scale_and_bias)"\s*:'
    ),
    "skops": rb"PK\x03\x04",
    "pickle": rb"\x80[\x02-\x05]",
}
_PICKLE_SUFFIXES = {".pkl", ".pickle", ".joblib"}  # joblib may compress what it writes


def format_of(path: Path) -> Format | None:
    """The other library's format that the file is in, if any."""
    if not path.is_file():  # opening a pipe would wait for a writer
        return None
    with path.open("rb") as file:
        opening = file.read(256)
    for name, pattern in _OPENINGS.items():
        if re.match(pattern, opening):
            return name
    return "pickle" if _PICKLE_SUFFIXES.intersection(path.suffixes) else None
