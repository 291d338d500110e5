"""The learner on made-up embeddings: clusters, and a model that is right a known share of times."""

import io
from dataclasses import replace

import numpy as np
import pytest

from coficot.learning import Evidence, Form, Learner, Space, fit, mistaken, next_to_ask, suggest

ROWS, WIDTH = 1500, 32


def table(labels=6, noise=0.5, model=0.8, seed=0):
    """Evidence with every answer in it. With much noise, the embeddings say nothing."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(labels, size=ROWS)
    embeddings = rng.normal(size=(labels, WIDTH))[truth] + noise * rng.normal(size=(ROWS, WIDTH))
    said = np.where(
        rng.random(ROWS) < model, truth, (truth + rng.integers(1, labels, ROWS)) % labels
    )
    points, vectors = Space.of(embeddings).points(embeddings), np.eye(labels, dtype="f4")
    form = Form("label", tuple(map(str, range(labels))))
    return Evidence(form, points, points[:0], vectors[truth], vectors[said])


def seen(whole, known=(), said=()):
    def only(answers, rows):
        return np.where(np.isin(np.arange(ROWS), rows)[:, None], answers, np.nan)

    return replace(whole, known=only(whole.known, known), said=only(whole.said, said))


def ask_until_done(whole, known):
    asked = np.union1d(known, range(100)).astype(int)
    while True:
        fitted = fit(seen(whole, known, asked))
        if not len(wave := next_to_ask(fitted, ~fitted.evidence.is_said)):
            return fitted
        asked = np.union1d(asked, wave)


def accuracy(whole, estimates):
    return whole.form.agree(estimates.choices, whole.form.choices(whole.known)).mean()


def test_clear_clusters_need_few_calls_and_beat_the_model():
    fitted = ask_until_done(whole := table(), range(1300, ROWS))
    assert fitted.evidence.is_said.mean() < 0.3
    assert accuracy(whole, fitted.final) > 0.98


@pytest.mark.parametrize("known", [range(1200, ROWS), ()])
def test_embeddings_that_say_nothing_leave_every_row_to_the_model(known):
    fitted = ask_until_done(whole := table(noise=100), known)
    assert fitted.evidence.is_said.mean() > 0.98
    if known:
        assert accuracy(whole, fitted.final) == pytest.approx(0.8, abs=0.03)
        assert fitted.final.confidence.mean() == pytest.approx(0.8, abs=0.05)


def test_with_no_labels_rows_are_skipped_where_the_learner_agrees_with_the_model():
    fitted = ask_until_done(whole := table(model=1), ())
    assert fitted.evidence.is_said.mean() < 0.5
    assert accuracy(whole, fitted.alone) > 0.995


def test_a_rare_label_is_not_given_away_for_being_rare():
    whole = table(labels=2, noise=100)
    truth = np.eye(2, dtype="f4")[(np.arange(ROWS) % 50 == 49).astype(int)]
    fitted = ask_until_done(replace(whole, known=truth, said=truth), ())
    assert fitted.evidence.is_said[truth[:, 1] == 1].mean() >= 0.9


def test_together_they_beat_each_alone_and_the_confidence_is_the_chance_of_being_right():
    whole = table(noise=3, model=0.7)
    fitted = fit(seen(whole, range(400), range(ROWS)))
    assert accuracy(whole, fitted.final) > max(0.7, accuracy(whole, fitted.alone)) + 0.04
    assert fitted.final.confidence.mean() == pytest.approx(accuracy(whole, fitted.final), abs=0.04)
    assert len(set(fitted.final.confidence)) > ROWS * 0.9


def test_labels_from_the_top_of_a_sorted_table_do_not_overrule_the_model():
    whole = table(model=0.9)
    known = np.flatnonzero(whole.known[:, :2].any(axis=1))[-200:]
    fitted = ask_until_done(whole, known)
    assert not fitted.evidence.can_weigh and not fitted.learner.together.size


def test_ratings_and_several_labels_are_learned_too():
    whole = table()
    cluster, rng = whole.known.argmax(axis=1), np.random.default_rng(1)
    rating = (cluster[:, None] % 5 / 4).astype("f4")
    several = np.c_[cluster < 3, cluster % 2, cluster == 9].astype("f4")
    for form, truth, last in (
        (Form("rating", tuple("12345")), rating, str(cluster[-1] % 5 + 1)),
        (Form("labels", tuple("abc")), several, None),
    ):
        said = np.where(rng.random((ROWS, 1)) < 0.7, truth, rng.permutation(truth))
        own = replace(whole, form=form, known=truth, said=said)
        final = fit(seen(own, range(200), range(0, ROWS, 2))).final
        assert accuracy(own, final) > 0.97
        text = form.text(final.choices[-1])
        assert (form.vector({text: 1}) == truth[-1]).all() and last in (None, text)


def test_a_saved_learner_gives_a_new_row_what_the_fit_gave_it():
    whole = table(noise=2)
    fitted = fit(seen(whole, range(200), range(300)))
    np.savez(file := io.BytesIO(), **fitted.learner.arrays())
    learner = Learner.from_arrays(np.load(io.BytesIO(file.getvalue()), allow_pickle=False))
    new = learner.predict(whole.points[300:])
    assert new.confidence == pytest.approx(fitted.final.confidence[300:], abs=1e-4)
    asked = learner.predict(whole.points[300:], whole.said[300:])
    assert (asked.choices != new.choices).any()


def test_suggestions_cover_the_clusters_and_later_ones_go_where_the_doubt_is():
    whole, is_open = table(labels=20, noise=0.3), np.ones(ROWS, bool)
    assert whole.known[suggest(whole.points, is_open, 30)].any(axis=0).all()
    is_open[:100] = False
    fitted = fit(seen(whole := table(noise=2), range(100)))
    more = suggest(whole.points, is_open, 50, fitted)
    assert len(set(more)) == 50 and is_open[more].all()
    assert fitted.alone.confidence[more].mean() < fitted.accuracy - 0.1


def test_a_mistaken_label_is_pointed_out():
    evidence = seen(table(), range(300), range(300))
    evidence.known[7] = np.roll(evidence.known[7], 1)
    assert mistaken(fit(evidence)).tolist() == [7]
