"""Racing's decisions, on made-up and on published outcomes."""

import numpy as np
import pytest

from benchmarks import matrices
from metasearch.evaluation import confirmation
from metasearch.evaluation.racing import FIRST_ROWS, Candidate, FullEvaluation, Standings


def outcomes(rates, rows=60, seed=0):
    return (np.random.default_rng(seed).random((len(rates), rows)) < np.array(rates)[:, None]).astype(float)


def race(table, costs=None, rules=Standings):
    """The winner, and the rows that each design met in the heats and by the end."""
    met, costs = [], costs or [1] * len(table)

    def standings():
        return rules(list(map(Candidate, met, costs)), table.shape[1])

    def run(batch):
        met[batch.candidate] |= {row: table[batch.candidate, row] for row in batch.rows}

    for challenger in range(len(table)):
        met.append({})
        while batch := standings().race_batch(challenger):
            run(batch)
    heats = list(map(set, met))
    while batches := standings().finals_batches():
        run(batches[0])
    winner = standings().leader()
    while rules is Standings and (decision := decided(standings(), list(map(Candidate, met, costs)))):
        winner = decision.winner
        if not decision.batch:
            break
        run(decision.batch)
    return winner, heats, list(map(set, met))


def decided(standings, candidates):
    return confirmation.decide(candidates, standings.ranking(), 0, standings.scores(), standings.sample)


def test_clear_losers_stop_early_and_clear_winners_win():
    races = [race(outcomes([0.4, 0.8, 0.1, 0.1, 0.1], seed=seed)) for seed in range(20)]

    assert sum(winner == 1 for winner, *_ in races) >= 19
    assert np.mean([len(rows) for *_, met in races for rows in met[2:]]) < 2 * FIRST_ROWS


def test_a_design_that_met_only_hard_rows_is_not_judged_by_its_raw_mean():
    easy, hard = range(10), range(10, 20)
    field = [Candidate(dict.fromkeys(easy, 1.0) | dict.fromkeys(hard, 0.0))] * 6
    on_easy, on_hard = ({row: float(row % 10 < right) for row in rows} for rows, right in ((easy, 8), (hard, 6)))

    standings = Standings([*field, Candidate(on_easy), Candidate(on_hard)], 20)

    assert standings.leader() == 7
    assert standings.scores()[0] == 0.5
    assert standings.scores()[6] < 0.5 < 0.7 < standings.scores()[7]


def test_rows_that_divide_designs_go_before_those_that_all_or_none_get():
    def scores(design):
        return {row: 1.0 if row < 4 else 0.0 if row < 8 else float((row + design) % 2) for row in range(12)}

    batch = Standings([*(Candidate(scores(design)) for design in range(8)), Candidate({})], 12).race_batch(8)
    assert (batch.candidate, sorted(batch.rows)) == (8, [8, 9, 10, 11])


def test_finalists_meet_rows_that_no_heat_used():
    table = outcomes([0.6, 0.6], rows=40)
    table[:, :30], table[:, 30:] = table[0, :30], [[0], [1]]

    winner, heats, met = race(table)

    assert max(set.union(*heats)) < 30 <= max(met[0] & met[1])
    assert winner == 1


def test_a_challenger_gets_to_the_rows_that_a_strong_leader_misses():
    assert race(np.array([[1.0] * 30 + [0.0] * 6 + [1.0] * 24, [1.0] * 60]))[0] == 1


@pytest.mark.parametrize("rules", [Standings, FullEvaluation])
@pytest.mark.parametrize("rate", [0.4, 0.7, 1.0])
def test_of_two_designs_with_the_same_answers_the_cheaper_wins(rules, rate):
    table = outcomes([0, rate])[[0, 1, 1]]
    assert [race(table, [1, 4, cost], rules)[0] for cost in (3, 5)] == [2, 1]


def test_a_lead_within_the_noise_does_not_unseat_the_incumbent_and_a_real_one_does_at_any_cost():
    cheap = [1.0, 0.0] * 50
    noisy, better = [1 - x for x in cheap[:40]] + [1.0] * 8 + cheap[48:], [1.0] * 40 + cheap[40:]

    def winner(scores, cost):
        candidates = [Candidate(dict(enumerate(cheap))), Candidate(dict(enumerate(scores)), cost)]
        return decided(Standings(candidates, 100), candidates).winner

    assert (winner(noisy, 1), winner(noisy, 4), winner(better, 4)) == (0, 0, 1)


def test_a_forecast_is_where_a_race_starts_and_rows_overrule_it():
    leader = Candidate({row: float(row % 3 > 0) for row in range(40)})

    def leads(rows, forecast):
        return Standings([leader, Candidate(dict.fromkeys(range(rows), 1.0), 1, forecast)], 40).leader() == 1

    assert (leads(4, (0.8, 0.1)), leads(4, (0.2, 0.1)), leads(40, (0.2, 0.1))) == (True, False, True)


def test_full_evaluation_scores_everything_and_takes_the_highest_mean():
    table = outcomes([0.5] * 6)
    winner, heats, _ = race(table, rules=FullEvaluation)
    assert (winner, set(map(len, heats))) == (table.mean(axis=1).argmax(), {60})


@pytest.mark.heavy
def test_on_published_outcomes_little_is_lost_with_few_episodes(shared_data):
    losses, shares = matrices.trials(matrices.read(shared_data / "matrices" / "swebench_verified.csv"), 12, seed=7)
    assert losses.mean() < 1.5
    assert shares.mean() < 10
