"""Language models, straight from a Hugging Face folder. See docs/guides/language-models.md."""

from ._build import export, load
from ._model import ContextFull, LanguageModel, Statistics

__all__ = ["ContextFull", "LanguageModel", "Statistics", "export", "load"]
