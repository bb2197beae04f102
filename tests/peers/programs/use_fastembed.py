"""Embeds some sentences, and saves the results into the file that the last argument names."""

import sys

import numpy as np
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

NAME = "Xenova/all-MiniLM-L6-v2"
TextEmbedding.add_custom_model(NAME, PoolingType.MEAN, True, ModelSource(hf=NAME), dim=384)
texts = ["A compiler turns a model into a library.", "Short.", "Cats sleep for most of the day."]
np.savez(sys.argv[-1], vectors=list(TextEmbedding(NAME).embed(texts, batch_size=2)))
