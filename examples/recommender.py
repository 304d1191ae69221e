"""Recommend items that are in stock and new to the user, from a two-tower model trained on simulated purchases.

    uv run examples/recommender.py --items 20000 --users 30000

The model is implicit alternating least squares (Hu, Koren and Volinsky). Any model whose score is the inner product
of a user's vector and an item's is served the same way.
"""

import argparse

import numpy as np

import nearish

DIM = 32
NICHE = 100  # items
PURCHASES = 20  # for each user
CONFIDENCE = 30  # how much more a purchase counts than its absence
RIDGE = 5
K = 10


def simulate(items, users, rng):
    """A row of purchases for each user, who shops in two niches and favours the popular items in them."""
    niches = rng.integers(items // NICHE, size=(users, 2))
    chosen = np.take_along_axis(niches, rng.integers(2, size=(users, PURCHASES)), axis=1)
    return chosen * NICHE + (NICHE * rng.random((users, PURCHASES)) ** 2).astype(int)


def fitted(histories, others):
    """The vector that best explains each history, given the other tower's vectors."""
    background = others.T @ others + RIDGE * np.eye(DIM)
    vectors = np.empty((len(histories), DIM))
    for row, history in enumerate(histories):
        liked = others[history]
        vectors[row] = np.linalg.solve(background + CONFIDENCE * liked.T @ liked, (1 + CONFIDENCE) * liked.sum(axis=0))
    return vectors


def train(seen, items, rng):
    buyers = [[] for _ in range(items)]
    for (user, _), item in np.ndenumerate(seen):
        buyers[item].append(user)
    item_vectors = rng.normal(size=(items, DIM))
    for _ in range(3):
        item_vectors = fitted(buyers, fitted(seen, item_vectors))
    return fitted(seen, item_vectors), item_vectors


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--users", type=int, default=30_000)
    options = parser.parse_args(arguments)

    rng = np.random.default_rng(0)
    purchases = simulate(options.items, options.users, rng)
    seen, upcoming = purchases[:, :-1], purchases[:, -1]
    users, items = train(seen, options.items, rng)
    stock = rng.poisson(1.5, options.items)

    # Users lie elsewhere in the space than items do, so the index is given some to measure itself with.
    index = nearish.build(items, metric="dot", attributes={"stock": stock}, queries=users[-1000:])
    print(f"{len(index):,} items in an index of the kind {index.info()['kind']}")

    # One batch serves many users, each with their own items to leave out.
    users, seen, upcoming = users[:1000], seen[:1000], upcoming[:1000]
    in_stock = {"stock": {"$gt": 0}}
    offers = np.array(index.search(users, K, where=in_stock, exclude=seen).ids)
    best = index.search(users, K, where=in_stock, exclude=seen, exact=True).ids
    print(f"Recall against a full scan: {nearish.recall(offers, best):.3f}")
    print(f"Next purchases among the {K} offers: {(offers == upcoming[:, None]).any(axis=1).mean():.1%}")

    # Selling out changes an attribute and leaves the vectors alone. The next search sees it.
    print(f"User 0 has seen {sorted(set(seen[0].tolist()))}\nand is offered {offers[0].tolist()}")
    index.update(offers[0, 0], {"stock": 0})
    after = index.search(users[0], K, where=in_stock, exclude=seen[0]).ids
    print(f"Once {offers[0, 0]} has sold out: {after.tolist()}")


if __name__ == "__main__":
    main()
