"""Bounds against scipy and against their slow definitions."""

import numpy as np
import pytest
from scipy import optimize, stats

from ablagate.judging.stats.quantiles import quantile, sign_rank
from tests.judging.bench import around, gate, items, judged, right, scalars

GAIN = "a.x - b.x > 0"
SURE = {"confidence": "95%", "over": "items"}


def draw(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def bounds(result):
    return pytest.approx((result.low, result.high), rel=1e-5, abs=1e-6)


def paired_t(a, b):
    return tuple(stats.ttest_rel(a, b).confidence_interval(0.90))


@pytest.mark.parametrize("risk", [0.499, 0.3, 0.07, 0.05, 0.005, 1e-6, 1e-15])
def test_quantiles_are_scipys(risk):
    dfs = [1, 2, 3, *np.geomspace(1.01, 1e9, 60).tolist(), 9999, 10_000, np.inf]
    assert [quantile(df, risk) for df in dfs] == pytest.approx(stats.t.isf(risk, dfs), rel=1e-9)
    for size in (3, 5, 10, 99, 2000):
        assert sign_rank(size, risk) == (stats.binom.cdf(range(size), size, 0.5) <= risk).sum()


def test_one_seed_is_the_paired_t_over_items():
    a, b = draw(2, 12)
    result = gate(GAIN, items("a", a) + items("b", b))
    assert paired_t(a, b) == bounds(result)
    assert result.covers == ("items",)


def test_logged_values_are_the_paired_t_over_seeds():
    a, b = draw(2, 4)
    result = gate(GAIN, scalars("a", a) + scalars("b", b))
    assert paired_t(a, b) == bounds(result)
    assert result.covers == ("seeds",)


def test_seeds_and_items_follow_the_analysis_of_variance():
    seeds, count = 5, 30
    table = draw(seeds, count) + draw(seeds, 1, seed=1) + draw(1, count, seed=2)
    shared = draw(seeds, count, seed=3) * 9
    residual = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
    noise = (residual**2).sum() / (seeds - 1) / (count - 1)
    by_seed = table.mean(1).var(ddof=1) / seeds
    by_item = (table.mean(0).var(ddof=1) - noise / seeds) / count
    df = (by_seed + by_item) ** 2 / (by_seed**2 / (seeds - 1) + by_item**2 / (count - 1))
    expected = stats.t.interval(0.90, df, table.mean(), np.sqrt(by_seed + by_item))
    result = gate(GAIN, items("a", table + shared) + items("b", shared))
    assert expected == bounds(result)
    assert result.covers == ("seeds", "items")


def test_results_that_ignore_the_seed_gain_nothing_from_more_seeds():
    a, b = draw(2, 20)
    assert paired_t(a, b) == bounds(gate(GAIN, items("a", [a] * 6) + items("b", [b] * 6)))


def test_a_single_seed_arm_stands_for_every_seed():
    a, b = draw(4, 20), draw(20, seed=1)
    copied = gate(GAIN, items("a", a) + items("b", [b] * 4))
    single = gate(GAIN, items("a", a) + [{**row, "seed": None} for row in items("b", b)])
    assert (copied.low, copied.high) == bounds(single)
    assert single.notes == ("b has one seed, so its own seed variance is unmeasured",)


def test_fresh_items_for_each_seed_are_the_t_over_seeds():
    table = draw(4, 10) + 3 * draw(4, 1, seed=1)
    rows = [{**row, "item": row["item"] + 10 * row["seed"]} for row in items("a", table)]
    assert paired_t(table.mean(1), np.zeros(4)) == bounds(gate("a.x > 0", rows))


def test_items_that_seeds_partly_share_add_their_covariance():
    table = draw(1, 14) * 3 + draw(2, 14, seed=1) + [[0], [4]]
    seen = [range(10), range(4, 14)]
    rows = [row for row in items("a", table) if row["item"] in seen[row["seed"]]]
    means = [table[seed, each].mean() for seed, each in enumerate(seen)]
    shared = sum((table[0, i] - means[0]) * (table[1, i] - means[1]) for i in range(4, 10)) / 90
    t = stats.t.ppf(0.95, [1, 9 * 1.4])
    reach = np.sqrt(t[0] ** 2 * np.var(means, ddof=1) / 2 + t[1] ** 2 * shared)
    assert (np.mean(means) - reach, np.mean(means) + reach) == bounds(gate("a.x > 0", rows))


def test_over_items_holds_the_seeds_fixed():
    table = draw(3, 15) + 5 * draw(3, 1, seed=1)
    result = gate({"require": "a.x > 0", **SURE}, items("a", table))
    assert paired_t(table.mean(0), np.zeros(15)) == bounds(result)
    assert result.notes == ("these checkpoints only",)


def test_a_small_cohort_dominates_a_macro_mean():
    rows = items("a", right(5, 10), f="few") + items("a", right(500, 1000), f="many")
    result = gate("a.m > 0", rows, metrics={"m": {"mean": "x", "macro": "f"}})
    assert (result.high - result.value) / stats.t.ppf(0.95, 9) == pytest.approx(0.083, abs=0.002)


@pytest.mark.parametrize("passages", [right(13, 20), draw(20).tolist()])
def test_identical_answers_to_a_passage_count_once(passages):
    rows = [row for p, x in enumerate(passages) for row in items("a", [x] * 50, passage=p)]
    clustered = gate("a.m > 0", rows, metrics={"m": {"mean": "x", "cluster": "passage"}})
    plain = gate("a.x > 0", items("a", passages))
    assert (plain.low, plain.high) == bounds(clustered)


def test_a_question_asked_under_several_labels_counts_once():
    questions = draw(60)
    rows = [row for prompt in range(4) for row in items("a", questions, prompt=prompt)]
    result = gate({"require": "a.x > 0", "where": {"prompt": [0, 1, 2, 3]}}, rows)
    assert paired_t(questions, np.zeros(60)) == bounds(result)


def test_the_ids_say_what_a_unit_is_whatever_the_results():
    table = draw(4, 60)
    rows = [row for f in range(4) for row in items("a", table[f], f=f)]
    result = gate({"require": "a.x > 0", "where": {"f": [0, 1, 2, 3]}}, rows)
    assert paired_t(table.mean(axis=0), np.zeros(60)) == bounds(result)
    rows = [row for f in range(4) for row in items("a", table[f], start=60 * f, f=f)]
    result = gate({"require": "a.x > 0", "where": {"f": [0, 1, 2, 3]}}, rows)
    assert paired_t(table.ravel(), np.zeros(240)) == bounds(result)


def test_labels_that_terms_fix_are_paired_item_by_item():
    early, late = draw(2, 6) + 10 * draw(6, seed=1)
    rows = items("a", early, attempt=1) + items("a", late, attempt=12)
    assert paired_t(late, early) == bounds(gate("a(attempt=12).x > a(attempt=1).x", rows))


def test_a_quotient_has_fiellers_bounds():
    a, b = 2 + draw(15), 1.5 + draw(15, seed=1)
    result = gate("1 - a.x / b.x < 9", items("a", a) + items("b", b))

    def excess(ratio):
        return abs(stats.ttest_rel(a, ratio * b).statistic) - stats.t.ppf(0.95, 14)

    ends = (optimize.brentq(excess, a.mean() / b.mean(), far) for far in (50, -50))
    assert tuple(1 - end for end in ends) == bounds(result)


def test_a_denominator_that_may_be_zero_gives_no_bounds():
    rows = items("a", around(9)) + items("b", around(1, seed=1))
    result = gate({"require": "a.x / b.x > 1", **SURE}, rows)
    assert (result.status, result.low, result.high) == ("inconclusive", None, None)


def test_a_ratio_of_sums_is_linearised():
    size = np.full(25, 4.0)
    hits = size + draw(25)
    rows = [{**row, "n": 4.0} for row in items("a", hits)]
    result = gate("a.r > 0", rows, metrics={"r": {"ratio": ["x", "n"]}})
    assert paired_t(hits / 4, np.zeros(25)) == bounds(result)


def test_a_median_has_the_sign_tests_bounds():
    values = [-900.0, *range(1, 9), 900]
    result = gate("a.m > 0", scalars("a", values), metrics={"m": {"mean": "x", "seeds": "median"}})
    assert tuple(stats.quantile_test(values).confidence_interval(0.90)) == bounds(result)


def test_an_arm_of_zeros_does_not_make_a_loss_right_or_wrong():
    a, b = draw(20) * 1e-3, np.zeros(20)
    assert paired_t(a, b) == bounds(gate(GAIN, items("a", a) + items("b", b)))


def test_a_long_tail_widens_the_bound_on_its_side():
    losses = np.exp(draw(200))
    low, high = paired_t(losses, np.zeros(200))
    result = gate("a.x > 0", items("a", losses))
    assert result.low == pytest.approx(low)
    assert result.high > high


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_bounds_scale_with_the_values(scale):
    low, _ = paired_t(draw(9), np.zeros(9))
    assert gate("a.x > 0", items("a", draw(9) * scale)).low / scale == pytest.approx(low)


@pytest.mark.parametrize("answers", [right(30, 50), [0.0, 0.5, 1.0, 1.0, 0.5] * 10])
def test_no_discordant_pairs_leaves_the_rule_of_three(answers):
    result = gate(GAIN, items("a", answers) + items("b", answers))
    exact = stats.binomtest(0, 50, alternative="less").proportion_ci(0.95).high
    assert (-exact, exact) == bounds(result)


@pytest.mark.parametrize("count", [0, 1, 3, 10, 24, 29, 30])
def test_one_share_is_close_to_clopper_pearson(count):
    result = gate("a.x > 0", items("a", right(count, 30)))
    exact = stats.binomtest(count, 30).proportion_ci(0.90)
    assert exact.low - 0.05 <= result.low <= exact.low + 0.005
    assert exact.high - 0.005 <= result.high <= exact.high + 0.05


def test_paired_answers_follow_mcnemars_exact_test():
    for wins in range(1, 19):
        for losses in (0, 1, 2, 4, 8):
            a = right(wins, 200)
            b = [0] * wins + right(losses, 200 - wins)
            passed = gate({"require": GAIN, **SURE}, items("a", a) + items("b", b)).status == "pass"
            p = stats.binomtest(wins, wins + losses, alternative="greater").pvalue
            assert passed == (p < 0.05) or 0.045 < p < 0.055, (wins, losses)


def test_a_logged_value_that_never_varies_is_not_certain():
    result = gate({"require": "a.x > 0", "confidence": "95%"}, scalars("a", [0.7] * 5))
    assert (result.status, result.low) == ("inconclusive", None)


def test_a_gain_that_is_the_same_at_every_seed_still_has_width():
    result = gate(GAIN, scalars("a", [0.80, 0.82, 0.81]) + scalars("b", [0.70, 0.72, 0.71]))
    assert result.low == pytest.approx(0.1 - 0.02 * (1 - 0.05 ** (1 / 3)))


def test_three_lucky_seeds_do_not_prove_a_success_rate():
    result = gate({"require": "a.x >= 70%", "confidence": "95%"}, scalars("a", [1, 1, 1]))
    assert (result.status, result.low) == ("inconclusive", pytest.approx(0.05 ** (1 / 3)))


@pytest.mark.parametrize(("mean", "status"), [(1.8, "pass"), (1.6, "inconclusive"), (-1.8, "miss")])
def test_confidence_decides_on_the_bounds(mean, status):
    rows = items("a", around(mean))
    assert gate({"require": "a.x > 0", **SURE}, rows).status == status
    assert gate({"require": "-a.x < 0", **SURE}, rows).status == status
    assert gate("a.x > 0", rows).within_noise == (status == "inconclusive")


def test_one_seed_cannot_speak_for_all():
    result = gate({"require": "a.x > 0", "confidence": "95%"}, items("a", around(9)))
    assert result.status == "inconclusive"
    assert result.notes[0].startswith("one seed cannot show how seeds vary")


@pytest.mark.parametrize(("role", "status"), [("control", "inconclusive"), ("reference", "pass")])
def test_one_run_of_a_control_cannot_speak_for_all(role, status):
    rows = [*scalars("a", around(9, 10)), {"arm": "b", "seed": None, "x": 0.5}]
    arms = {"a": {}, "b": {"role": role}}
    assert gate({"require": GAIN, "confidence": "95%"}, rows, arms=arms).status == status


def test_gates_share_the_risk_of_a_miss_but_not_of_a_pass():
    gates = {name: {"require": f"{name}.x > 0", **SURE} for name in "ab"}
    verdict = judged(gates, items("a", around(1.8)) + items("b", around(-1.8)))
    assert [each.status for each in verdict.gates] == ["pass", "inconclusive"]
    assert "a miss needs 97.50% confidence" in verdict.gates[1].notes[-1]
    assert judged(gates, items("a", around(1.8)) + items("b", around(-2.1))).outcome == "close"


@pytest.mark.parametrize(
    ("means", "at_least", "status"),
    [
        ((1.8, 1.8), 2, "pass"),
        ((1.8, -1.8), 2, "inconclusive"),
        ((1.8, -2.1), 2, "miss"),
        ((1.8, 1.8), 1, "inconclusive"),
        ((2.1, -9), 1, "pass"),
        ((-1.8, -1.8), 1, "miss"),
    ],
)
def test_groups_and_branches_share_risk_alike(means, at_least, status):
    rows = [row for f, mean in enumerate(means) for row in items("a", around(mean, seed=f), f=f)]
    grouped = {"require": "a.x > 0", "each": "f", "at_least": at_least}
    branched = {"require": f"{'max' if at_least == 1 else 'min'}(a(f=0).x, a(f=1).x) > 0"}
    assert gate(grouped | SURE, rows).status == gate(branched | SURE, rows).status == status


@pytest.mark.parametrize("require", ["abs(a.x) <= 3", "-3 <= a.x <= 3"])
@pytest.mark.parametrize(("mean", "status"), [(1.2, "pass"), (-4.8, "inconclusive"), (5.1, "miss")])
def test_equivalence_is_two_one_sided_tests(require, mean, status):
    assert gate({"require": require, **SURE}, items("a", around(mean))).status == status
