def score(item, seed):
    return (item * 7 + seed * 3) % 10 / 4
