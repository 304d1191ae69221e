"""Search text by meaning, with the model all-MiniLM-L6-v2 and no PyTorch.

    uv run examples/semantic_search.py "erase a folder and everything in it"
    uv run examples/semantic_search.py --text notes.txt --index notes.nearish "what did we decide about prices?"

Without --text it searches the documentation strings of Python's standard library. Outside this repository it needs
`pip install huggingface-hub onnxruntime "tokenizers>=1"`. The first run downloads 90 MB from Hugging Face.
"""

import argparse
import importlib
import inspect
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

import nearish

MODEL = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers/all-MiniLM-L6-v2, exported to ONNX
TOKENS = 256  # the most that the model is meant to read
BATCH = 32
MODULES = """shutil tempfile json random statistics heapq bisect textwrap base64 calendar collections csv difflib
fnmatch functools glob gzip hashlib inspect ipaddress itertools logging math operator os pathlib pickle re secrets
socket string subprocess tarfile threading time traceback urllib.parse uuid zipfile""".split()  # noqa: SIM905


class Embedder:
    def __init__(self):
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
        self.model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))

    def __call__(self, texts):
        """The mean of each text's token vectors. Texts of like length run together, to spare padding."""
        vectors = np.empty((len(texts), 384), np.float32)
        order = np.argsort([len(text) for text in texts])
        for start in range(0, len(texts), BATCH):
            rows = order[start : start + BATCH]
            encodings = self.tokenizer.encode_batch(
                [texts[row] for row in rows], padding=Padding(), truncation=Truncation(TOKENS)
            )
            ids = np.array([each.ids for each in encodings], np.int64)
            mask = np.array([each.attention_mask for each in encodings], np.int64)
            (tokens,) = self.model.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
            vectors[rows] = (tokens * mask[:, :, None]).sum(axis=1) / mask.sum(axis=1, keepdims=True)
        return vectors


def docstrings(modules):
    """The first paragraph about each public function and class, by its name."""
    return {
        f"{module}.{name}": " ".join(inspect.getdoc(member).split("\n\n")[0].split())
        for module in modules
        for name, member in inspect.getmembers(importlib.import_module(module), callable)
        if not name.startswith("_") and member.__doc__
    }


def lines(path):
    """The lines that are not blank, by their place."""
    numbered = enumerate(path.read_text("utf-8-sig").splitlines(), 1)
    return {f"{path.name}:{number}": line.strip() for number, line in numbered if line.strip()}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("questions", nargs="+")
    parser.add_argument("--text", type=Path, help="a UTF-8 file with a passage on each line")
    parser.add_argument("--modules", nargs="+", default=MODULES, help="the modules to search, if there is no --text")
    parser.add_argument("--index", type=Path, help="open this index if it exists, or else save the index there")
    parser.add_argument("-k", type=int, default=3, help="results for each question")
    options = parser.parse_args(arguments)

    embed = Embedder()
    if options.index and options.index.exists():
        index = nearish.open(options.index)
    else:
        passages = lines(options.text) if options.text else docstrings(options.modules)
        texts = list(passages.values())
        index = nearish.build(embed(texts), metric="cosine", ids=list(passages), attributes={"text": texts})
        if options.index:
            index.save(options.index)

    with index:
        for question, vector in zip(options.questions, embed(options.questions), strict=True):
            print(question)
            for hit in index.search(vector, options.k).to_arrow().to_pylist():
                print(f"  {hit['distance']:.2f}  {hit['id']}  {hit['text']!r:.90}")


if __name__ == "__main__":
    main()
