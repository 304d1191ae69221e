"""The measurements in docs/precision-study.md that `nearish compare` does not make by itself.

uv run --group benchmarks python -m benchmarks.study
"""

import numpy as np

import nearish
from benchmarks.makers import made
from nearish.lab import truth
from nearish.lab.compare.precisions import OPTIONS

SAMPLE = 1000


def published_figures(name: str, facts: dict) -> None:
    jaccard, ranking = facts["overlap"]["jaccard"], facts["ranking"]["neighbourhoods"]
    print(
        f"{name}: mean degrees {facts['size']['a']['mean_degree']:.2f} and {facts['size']['b']['mean_degree']:.2f}, "
        f"Jaccard {jaccard['mean']:.3f} (least {jaccard['least']:.2f}), "
        f"distances {facts['edge_distances']['mean_difference']:.1e} apart, "
        f"{ranking['same_rank_share']:.2%} of ranks the same, moving at most {ranking['largest_displacement']}"
    )


def pruned(vectors: np.ndarray, sources: np.ndarray) -> list[set[int]]:
    """The published prune of each source's exact nearest candidates: no search, no order of insertion, no reverse."""
    lists = []
    nearest = truth.nearest(vectors, vectors[sources], "cosine", OPTIONS["pool"] + 1)
    for source, candidates in zip(sources, nearest, strict=True):
        rows = np.append(source, candidates[candidates != source])
        units = vectors[rows] / np.linalg.norm(vectors[rows].astype(np.float64), axis=1, keepdims=True)
        apart, left, kept = 1 - units @ units.T, np.arange(1, len(rows)), set()
        while len(left) and len(kept) < OPTIONS["degree"]:
            kept.add(int(rows[left[0]]))
            left = left[1:][OPTIONS["alpha"] * apart[left[0], left[1:]] > apart[0, left[1:]]]
        lists.append(kept)
    return lists


def differences_by_length(a: nearish.Index, b: nearish.Index) -> None:
    """Of a's edges, measured by each side's vectors."""
    lengths, rounded = a.graph().distances(), a.with_vectors(b).graph().distances()
    print(f"mean edge length {np.nanmean(lengths):.2f}")
    for low in np.arange(0, 0.8, 0.1):
        gaps = np.abs(lengths - rounded)[(low <= lengths) & (lengths < low + 0.1)]
        print(f"  {len(gaps):>9,} edges of length {low:.1f} to {low + 0.1:.1f}: {gaps.mean():.1e} apart")


def database(a: nearish.Index, reseeded: nearish.Index, queries: np.ndarray, starts: list[int]) -> None:
    """Two builds that share nothing but the rows, as a database might make them."""
    comparison = nearish.compare(a, reseeded, queries, starts=starts, sample=SAMPLE, control=False)
    pages = comparison.to_dict()["verdict"]["effects"]["page_reads"]["total"]
    print(f"\n{comparison.verdict}\n\nfloat16 reads more pages on {pages['more_share']:.1%} of the queries")


def by_start(a: nearish.Index, queries: np.ndarray) -> None:
    def evaluated(start: int | None) -> float:
        return np.mean([trace.evaluated for trace in a.explain(queries, effort=48, start=start, misses=False)])

    extra = np.array([evaluated(start) for start in np.random.default_rng(0).choice(len(a), 20)]) - evaluated(None)
    print(f"20 arbitrary starts: {extra.min():+.1f} to {extra.max():+.1f} candidates, mean {extra.mean():+.1f}")


def study(a: nearish.Index, b: nearish.Index, reseeded: nearish.Index, queries: np.ndarray) -> None:
    """`a` is float32 and `b` float16, at one seed. `reseeded` is float16 at another."""
    for name, other in (("same seed", b), ("another seed", reseeded)):
        facts = nearish.compare(a, other, queries[0], sample=SAMPLE, control=False).to_dict()
        published_figures(name, facts)

    ids = a.graph().ids
    lists = [pruned(index.get(ids), np.array(facts["sample"])) for index in (a, b)]
    jaccards = [len(one & other) / len(one | other) for one, other in zip(*lists, strict=True)]
    degree = np.mean([len(each) for each in lists[0]])
    print(f"exact candidates: mean degree {degree:.2f}, Jaccard {np.mean(jaccards):.4f} (least {min(jaccards):.2f})")

    differences_by_length(a, b)
    each = (nearish.compare(a, b, query, sample=SAMPLE, control=False).to_dict() for query in queries[:20])
    shares = [facts["ranking"]["neighbourhoods"]["same_rank_share"] for facts in each]
    print(f"ranks the same, for each of 20 queries: {min(shares):.2%} to {max(shares):.2%}")

    database(a, reseeded, queries, [start["id"] for start in facts["starts"]])
    by_start(a, queries)


def main() -> None:
    source = nearish.read(made("mpnet-768"))
    settings = {"metric": "cosine", "kind": "vamana", "queries": source.vectors[::250], "progress": True} | OPTIONS
    builds = (("float32", 0), ("float16", 0), ("float16", 1))
    study(*(nearish.build(source, precision=each, seed=seed, **settings) for each, seed in builds), source.test[:1000])


if __name__ == "__main__":
    main()
