import random

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from edge.pipeline import Model
from firmware_protocol.channels import CHANNELS
from firmware_protocol.errors import RigwatchError
from tests.support.hums import fresh, hums, partly_labelled
from trainer import SSDLClassifier
from trainer.learning.settings import TrainingSettings

QUICK = TrainingSettings(calibrate=False, rounds=2, pretraining_steps=2)
X, Y, TRUTH = partly_labelled(6, [30, 30, 30])
X_TEST, Y_TEST = fresh([0, 1, 2])


@pytest.fixture(scope="module")
def fitted():
    return SSDLClassifier(random_state=0).fit(X, Y)


def exported(classifier, folder):
    classifier.to_onnx(folder / "model.onnx")
    return (folder / "model.onnx").read_bytes()


def test_it_learns_the_states_and_gives_probabilities(fitted):
    probabilities = fitted.predict_proba(X_TEST)
    assert fitted.score(X_TEST, Y_TEST) > 0.97
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.max(axis=1).mean() > 0.9
    assert fitted.transform(X_TEST).shape == (len(X_TEST), 64)


def test_the_selection_grows_and_never_holds_a_labelled_window(fitted):
    sizes = [len(each.selected) for each in fitted.rounds_]
    assert sizes == sorted(sizes)
    assert (sizes[0], sizes[-1]) == (0, 90)
    for each in fitted.rounds_:
        assert (Y[each.selected] == -1).all()
    last = fitted.rounds_[-1]
    assert (last.pseudo_labels == TRUTH[last.selected]).mean() > 0.97


def test_a_new_state_is_unknown_and_the_known_ones_are_not(fitted):
    assert (fitted.score_samples(X_TEST) < fitted.unknown_below_).mean() < 0.03
    assert (fitted.score_samples(3 * fresh([5])[0]) < fitted.unknown_below_).mean() > 0.9


def test_the_file_answers_as_the_estimator_does(fitted, tmp_path):
    model = Model(exported(fitted, tmp_path))
    probabilities, scores = model.run(X_TEST)
    np.testing.assert_allclose(probabilities, fitted.predict_proba(X_TEST), atol=1e-4)
    np.testing.assert_allclose(scores, fitted.score_samples(X_TEST), atol=1e-3)
    np.testing.assert_allclose(model.features(X_TEST), fitted.transform(X_TEST), atol=1e-3)
    assert (model.card.states, model.card.window) == (("0", "1", "2"), 45)


def test_the_same_seed_gives_the_same_bytes_and_no_global_generator_moves(fitted, tmp_path):
    def states():
        return random.getstate(), np.random.get_state()[1:][0].tobytes(), np.random.get_state()[2]

    before, torch_before = states(), torch.get_rng_state()
    again = exported(clone(fitted).fit(X, Y), tmp_path)
    unseeded = SSDLClassifier(settings=QUICK).fit(X, Y)
    assert states() == before
    assert torch.equal(torch.get_rng_state(), torch_before)
    assert again == exported(fitted, tmp_path) != exported(unseeded, tmp_path)
    assert b".py" not in again[:50_000]


def test_progress_counts_the_cross_validation_too():
    seen = []
    settings = TrainingSettings(rounds=1, pretraining_steps=2)
    SSDLClassifier(settings=settings).fit(X, Y, progress=lambda *step: seen.append(step))
    assert seen == [(done, 9) for done in range(1, 10)]


def test_names_work_in_a_pipeline_with_groups_and_progress():
    names = np.array(["normal", "JB-1", "SB-2", -1], dtype=object)
    seen = []
    pipeline = make_pipeline(FunctionTransformer(np.negative), SSDLClassifier(settings=QUICK))
    pipeline = clone(pipeline).set_params(ssdlclassifier__random_state=1)
    pipeline.fit(
        X,
        names[Y],
        ssdlclassifier__groups=names[TRUTH],
        ssdlclassifier__progress=lambda *step: seen.append(step),
    )
    assert list(pipeline.classes_) == ["JB-1", "SB-2", "normal"]
    assert pipeline.score(X_TEST, names[Y_TEST]) > 0.95
    assert seen == [(1, 4), (2, 4), (3, 4), (4, 4)]


@pytest.mark.parametrize(
    ("labels", "pools", "shape"),
    [
        (5, [0, 0], (1, 45)),
        (1, [20, 20], (3, 64)),
        (1, [0, 0], (2, 45)),
        (3, [1, 0], (12, 45)),
        (3, [4, 4], (1, 2100)),
        (3, [4, 4], (17, 45)),
    ],
)
def test_any_shape_and_any_few_labels_train_and_export(labels, pools, shape, tmp_path):
    options = {"channels": shape[0], "samples": shape[1], "loudness": 4}
    windows, y, _ = partly_labelled(labels, pools, **options)
    classifier = SSDLClassifier(random_state=0, settings=QUICK).fit(windows, 7 * (y + 1) - 1)
    test, truth = fresh([0, 1], 10, **options)
    assert classifier.score(test, 7 * truth + 6) >= 0.95
    card = Model(exported(classifier, tmp_path)).card
    assert len(card.channels) == shape[0]
    assert (card.channels == CHANNELS) == (shape[0] == 12)


@pytest.mark.parametrize("pool", [0, 60])
def test_one_state_gives_a_novelty_detector(pool, tmp_path):
    windows, y, _ = partly_labelled(30, [pool])
    classifier = SSDLClassifier(random_state=0).fit(windows, y)
    probabilities, scores = Model(exported(classifier, tmp_path)).run(fresh([0, 4])[0])
    known, novel = (scores < classifier.unknown_below_).reshape(2, -1).mean(axis=1)
    assert (probabilities == 1).all()
    assert known < 0.05
    assert novel > 0.9


@pytest.mark.parametrize("level", [0.0, 9876.543])
def test_a_constant_channel_is_harmless(level, tmp_path):
    def add(windows):
        return np.concatenate([windows, np.full_like(windows[:, :1], level)], axis=1)

    classifier = SSDLClassifier(random_state=0, settings=QUICK).fit(add(X), Y)
    assert classifier.score(add(X_TEST), Y_TEST) > 0.95
    assert np.isfinite(Model(exported(classifier, tmp_path)).run(hums([0], channels=3))[1])


@pytest.mark.parametrize("windows", [np.ones((6, 2, 45)), hums([0] * 6), hums([0, 1] * 3)[:1]])
def test_windows_that_teach_nothing_still_give_a_finite_model(windows, tmp_path):
    y = np.array([0, 1, 0, 1, -1, -1])[: len(windows)]
    classifier = SSDLClassifier(random_state=0).fit(windows, y, np.arange(len(y)) // 4)
    for answer in Model(exported(classifier, tmp_path)).run(1e12 * X_TEST[:3]):
        assert np.isfinite(answer).all()


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_measure_does_not_matter(unit):
    classifier = SSDLClassifier(random_state=0, settings=QUICK).fit(unit * X, Y)
    assert classifier.score(unit * X_TEST, Y_TEST) > 0.95


def test_a_front_end_of_the_callers_own_is_used(tmp_path):
    steps = np.float32([[[0]], [[5]]]).repeat(10, axis=0) + hums([0] * 20)
    classifier = SSDLClassifier(front_end=torch.nn.Flatten(), settings=QUICK, random_state=0)
    classifier.fit(steps, np.arange(20) // 10)
    assert classifier.module_.projection.centre.shape == (90,)
    probabilities, _ = Model(exported(classifier, tmp_path)).run(steps[[0, -1]] + 0.1)
    assert probabilities.argmax(axis=1).tolist() == [0, 1]


def spoilt(value):
    windows = X.astype(float)
    windows[4, 1, 7] = value
    return windows


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, (spoilt(np.nan), Y), "window 4, channel 1 holds NaN"),
        ({}, (spoilt(-1e300), Y), "window 4, channel 1 holds NaN, infinity"),
        ({}, (X[:, 0], Y), r"give it as \(windows, channels, samples\)"),
        ({}, (X.transpose(0, 2, 1), Y), "2 samples are too short"),
        ({}, ([X[0], X[1, :1]], [0, 1]), "same channels and length"),
        ({}, (X, Y[1:]), "one label for each of 108"),
        ({}, (X, np.full(len(X), -1)), "too few labels"),
        ({}, (X, np.where(Y < 0, np.nan, Y)), "y holds NaN"),
        ({}, (X[:2], np.array(["a", 1], dtype=object)), "mix of names and numbers"),
        ({}, (X, Y, [0, 1]), "one recording for each"),
        ({"channels": ["ax"]}, (X, Y), "X has 2 channels"),
        ({"channels": ["ax", "ax"]}, (X, Y), "name each of them once"),
        ({"rate_hz": [100, 200]}, (X, Y), "one positive sample rate"),
        ({"random_state": -1}, (X, Y), "the seed is -1"),
    ],
)
def test_bad_input_is_refused_by_name(options, arguments, message):
    with pytest.raises(RigwatchError, match=message):
        SSDLClassifier(**options).fit(*arguments)


def test_prediction_needs_a_fit_and_the_same_shape(fitted):
    with pytest.raises(NotFittedError):
        SSDLClassifier().predict(X)
    with pytest.raises(RigwatchError, match="this model needs 2 of 45"):
        fitted.predict(X[:, :, :40])
