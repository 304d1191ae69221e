"""Makes the benchmark sets from packaged public data: `python -m benchmarks.makers NAME`.

Each is an ann-benchmarks HDF5 file: `train`, `test`, `neighbors` (the exact top 100) and the attribute `distance`.
The two-tower sets also hold `learn`, sample queries disjoint from `test`. The raw data comes through
`apt-get download`, conda-forge and Hugging Face.
"""

import gzip
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np

from nearish.lab.truth import nearest
from nearish.readers.hdf5 import METRICS

DATA = Path(os.environ.get("ANN_DATA", Path.home() / ".cache/ann-data"))
QUERIES = 2000
Split = tuple[np.ndarray, np.ndarray, str]


def debian(*packages: str) -> Path:
    """Unpack Debian packages under the data folder, without installing them."""
    root = DATA / "debian" / "+".join(packages)
    if not (root / "usr").exists():
        root.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        subprocess.run(["apt-get", "download", "-qq", *packages], cwd=root, check=True)
        for deb in root.glob("*.deb"):
            subprocess.run(["dpkg", "-x", deb, root], check=True)
    return root / "usr/share"


def hold_out(vectors: np.ndarray, distance: str) -> Split:
    order = np.random.default_rng(0).permutation(len(vectors))
    return vectors[order[QUERIES:]], vectors[order[:QUERIES]], distance


def dictionary_sentences(count: int) -> list[str]:
    """Distinct short English sentences from WordNet's glosses and the GCIDE dictionary."""
    share = debian("wordnet-base", "dict-gcide")
    pieces: list[str] = []
    for part in ("noun", "verb", "adj", "adv"):
        for line in (share / f"wordnet/data.{part}").read_text().splitlines():
            pieces += line.partition("|")[2].split(";")
    gcide = gzip.decompress((share / "dictd/gcide.dict.dz").read_bytes()).decode(errors="ignore")
    pieces += re.split(r"[.;]\s", re.sub(r"\[[^\]]*\]|\\[^\\]*\\|[{}]", " ", gcide))
    words = (piece.replace('"', " ").split() for piece in pieces)
    sentences = sorted({" ".join(w).lower() for w in words if 5 <= len(w) <= 16})
    return [sentences[i] for i in np.random.default_rng(0).permutation(len(sentences))[:count]]


def token_batches(model: str, texts: list[str]) -> Iterator[np.ndarray]:
    """Token ids in batches of equal length, so that no time goes to padding."""
    from transformers import AutoTokenizer

    by_length: dict[int, list[list[int]]] = {}
    for ids in AutoTokenizer.from_pretrained(model)(texts, truncation=True, max_length=32)["input_ids"]:
        by_length.setdefault(len(ids), []).append(ids)
    for rows in by_length.values():
        for start in range(0, len(rows), 64):
            yield np.array(rows[start : start + 64], dtype=np.int64)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def fashion() -> Split:
    """Fashion-MNIST pixels: ann-benchmarks' fashion-mnist-784-euclidean."""
    folder = debian("dataset-fashion-mnist") / "datasets/fashion-mnist"
    train, test = (
        np.frombuffer(gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16)
        for part in ("train", "t10k")
    )
    return train.reshape(-1, 784), test.reshape(-1, 784)[:QUERIES], "euclidean"


def words() -> Split:
    """The 343k word vectors of spaCy's en_core_web_lg: a hard set. Needs micromamba."""
    prefix = DATA / "spacy"
    if not prefix.exists():
        package = "spacy-model-en_core_web_lg=3.8.0"
        command = ["micromamba", "create", "-qy", "--no-deps", "-p", prefix, "-c", "conda-forge", package]
        subprocess.run(command, check=True)
    vectors = np.load(next(prefix.rglob("vocab/vectors")))
    return hold_out(vectors[vectors.any(axis=1)], "angular")


def photographs() -> list[Path]:
    share = debian("mate-backgrounds", "ukui-wallpapers", "plasma-workspace-wallpapers")
    return sorted(p for p in share.rglob("*.jpg") if not p.is_symlink() and "screenshot" not in p.name)


def sift() -> Split:
    """686k SIFT descriptors of photographs."""
    import cv2

    detector = cv2.SIFT_create(nfeatures=60_000, contrastThreshold=0.008)
    found = []
    for picture in photographs():
        gray = cv2.imread(str(picture), cv2.IMREAD_GRAYSCALE)
        descriptors = detector.detectAndCompute(gray[:2160, :3840], None)[1]
        if descriptors is not None:
            found.append(descriptors.astype(np.uint8))
    distinct = np.unique(np.concatenate(found).view("V128")).view(np.uint8).reshape(-1, 128)
    train, test, distance = hold_out(distinct, "euclidean")
    return train[:1_000_000], test, distance


def minilm() -> Split:
    """315k sentences embedded by all-MiniLM-L6-v2."""
    import onnxruntime
    from huggingface_hub import hf_hub_download

    encoder = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"))
    pooled = []
    for ids in token_batches("sentence-transformers/all-MiniLM-L6-v2", dictionary_sentences(400_000 + QUERIES)):
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        pooled.append(encoder.run(None, feed)[0].mean(axis=1))
    return hold_out(unit(np.concatenate(pooled)), "angular")


def mpnet() -> Split:
    """50k sentences embedded by all-mpnet-base-v2."""
    import torch
    from transformers import AutoModel

    model = "sentence-transformers/all-mpnet-base-v2"
    dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    encoder = AutoModel.from_pretrained(model).to(dtype)
    with torch.inference_mode():
        batches = token_batches(model, dictionary_sentences(50_000 + QUERIES))
        pooled = [encoder(torch.from_numpy(ids))[0].float().mean(dim=1).numpy() for ids in batches]
    return hold_out(unit(np.concatenate(pooled)), "angular")


def vocab() -> Split:
    """XLM-RoBERTa's 250k output embeddings, queried by its hidden states at masked words.

    Inner product over unequal norms, with queries unlike the items: the two-tower case.
    """
    import torch
    from transformers import AutoModelForMaskedLM

    model = "FacebookAI/xlm-roberta-base"
    mask_token = 250001
    net = AutoModelForMaskedLM.from_pretrained(model)
    head, rng, queries = net.lm_head, np.random.default_rng(0), []
    with torch.inference_mode():
        for ids in token_batches(model, dictionary_sentences(5 * QUERIES)):
            rows, masked = np.arange(len(ids)), rng.integers(1, ids.shape[1] - 1, len(ids))
            ids[rows, masked] = mask_token
            hidden = net.roberta(torch.from_numpy(ids))[0][rows, masked]
            queries.append(head.layer_norm(torch.nn.functional.gelu(head.dense(hidden))).numpy())
    return head.decoder.weight.detach().numpy(), rng.permutation(np.concatenate(queries)), "ip"


def tokens() -> Split:
    """The 118k input embeddings of multilingual BERT."""
    from transformers import AutoModel

    encoder = AutoModel.from_pretrained("google-bert/bert-base-multilingual-cased")
    return hold_out(encoder.get_input_embeddings().weight.detach().numpy(), "angular")


def patches() -> Split:
    """What ResNet-50's second stage sees at each place of some photographs. Many are nearly the same."""
    import cv2
    import torch
    from transformers import AutoModel

    net, found = AutoModel.from_pretrained("microsoft/resnet-50"), []
    with torch.inference_mode():
        for picture in photographs():
            pixels = cv2.resize(cv2.imread(str(picture)), (512, 384), interpolation=cv2.INTER_AREA)[:, :, ::-1]
            image = torch.from_numpy((pixels.astype(np.float32) - 115) / 58).permute(2, 0, 1)[None]
            found.append(net.encoder.stages[1](net.encoder.stages[0](net.embedder(image)))[0].flatten(1).T.numpy())
    return hold_out(np.concatenate(found), "euclidean")


def following() -> Split:
    """DistilGPT2's 50k output embeddings, queried by its hidden states for the word that follows."""
    import torch
    from transformers import AutoModel

    model = "distilbert/distilgpt2"
    net = AutoModel.from_pretrained(model)
    with torch.inference_mode():
        batches = token_batches(model, dictionary_sentences(3 * QUERIES))
        queries = np.concatenate([net(torch.from_numpy(ids[:, :-1]))[0][:, -1].numpy() for ids in batches])
    return net.wte.weight.detach().numpy(), np.random.default_rng(0).permutation(queries), "ip"


# Each set's maker, and the packages that only it needs.
MAKERS: dict[str, tuple[Callable[[], Split], list[str]]] = {
    "fashion-784": (fashion, []),
    "mpnet-768": (mpnet, ["torch", "transformers"]),
    "minilm-384": (minilm, ["onnxruntime", "transformers"]),
    "sift-128": (sift, ["opencv-python-headless"]),
    "words-300": (words, []),
    "vocab-768": (vocab, ["torch", "transformers"]),
    "tokens-768": (tokens, ["torch", "transformers"]),
    "patches-512": (patches, ["opencv-python-headless", "torch", "transformers"]),
    "following-768": (following, ["torch", "transformers"]),
}
TUNED = tuple(MAKERS)[:6]  # no kernel was tuned on the others, and they run only when named


def write(name: str, train: np.ndarray, test: np.ndarray, distance: str) -> None:
    partial = DATA / f"{name}.partial"
    with h5py.File(partial, "w") as file:
        file.attrs["distance"] = distance
        file["train"], file["test"] = train.astype(np.float32), test[:QUERIES].astype(np.float32)
        file["neighbors"] = nearest(train, test[:QUERIES], METRICS[distance], 100).astype(np.int32)
        if len(test) > QUERIES:
            file["learn"] = test[QUERIES:].astype(np.float32)
    partial.rename(DATA / f"{name}.hdf5")


def made(name: str) -> Path:
    """The set's file. A missing one is made in a process of its own, which keeps PyTorch away from the timings."""
    path = DATA / f"{name}.hdf5"
    if not path.exists():
        print(f"Making {path}", file=sys.stderr)
        packages = [f"--with={package}" for package in MAKERS[name][1]]
        command = ["uv", "run", *packages, "python", "-m", "benchmarks.makers", name]
        subprocess.run(command, cwd=Path(__file__).parent.parent, check=True)
    return path


if __name__ == "__main__":
    DATA.mkdir(parents=True, exist_ok=True)
    write(sys.argv[1], *MAKERS[sys.argv[1]][0]())
