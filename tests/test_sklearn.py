"""The estimators, against scikit-learn's own checks and its own models."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import raphson as rp
from raphson.sklearn import GLMClassifier, GLMRegressor, MLPClassifier, MLPRegressor, SVMClassifier

ALL = [GLMRegressor(), GLMClassifier(), SVMClassifier(), MLPRegressor(), MLPClassifier()]
each = pytest.mark.parametrize("model", ALL, ids=str)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1200, 3))
FRAME = pd.DataFrame(X, columns=["age", "dose", "mass"])
ETA, WEIGHTS = X @ [2, -1, 0], RNG.uniform(0.5, 2, 1200)
Y = ETA + 0.3 * RNG.normal(size=1200)
TWO = np.where(ETA + RNG.logistic(size=1200) > 0, "ill", "fit")
THREE = np.array(list("abc"))[(3 * X + RNG.gumbel(size=X.shape)).argmax(axis=1)]


def response(model, classes=TWO):
    return classes if is_classifier(model) else Y


@each
@pytest.mark.filterwarnings("ignore")
def test_it_passes_scikit_learns_checks(model):
    excused = {}
    if "hidden" in model.get_params():
        model = clone(model).set_params(hidden=(16,), max_iter=30)
        reason = "a network's fit depends on the order of its rows, and is not unique"
        kinds = "dense", "sparse"
        excused = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in kinds}
    results = check_estimator(model, expected_failed_checks=excused)
    check_dataframe_column_names_consistency(type(model).__name__, model)
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
@pytest.mark.parametrize(
    ("ours", "peer", "y", "close"),
    [
        (GLMRegressor(l2=30), Ridge(30, tol=1e-12), Y, 1e-6),
        (
            GLMClassifier(l2=2),
            LogisticRegression(alpha=2, solver="newton-cg", tol=1e-10),
            TWO,
            1e-5,
        ),
        (
            SVMClassifier(l2=10, tol=1e-9, class_weight={"ill": 2}),
            SVC(C=0.1, kernel="linear", tol=1e-7, class_weight={"ill": 2}),
            TWO,
            1e-3,
        ),
    ],
    ids=["ridge", "logistic", "svm"],
)
def test_weighted_coefficients_match_scikit_learns(ours, peer, y, close, form):
    ours, peer = clone(ours).fit(form(X), y, WEIGHTS), clone(peer).fit(X, y, WEIGHTS)
    assert_allclose(ours.coef_, peer.coef_, atol=close, strict=True)
    assert_allclose(ours.intercept_, peer.intercept_, atol=close, strict=True)


def test_three_classes_match_scikit_learn():
    ours = GLMClassifier(l2=2).fit(X, THREE)
    peer = LogisticRegression(alpha=2, solver="newton-cg", tol=1e-10).fit(X, THREE)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-6)
    assert_allclose(ours.coef_, peer.coef_ - peer.coef_[0], atol=1e-5)
    assert_allclose(ours.decision_function(X), X @ ours.coef_.T + ours.intercept_, atol=1e-12)


def test_the_second_class_is_the_event_whatever_it_is_called():
    model = GLMClassifier().fit(X, np.where(TWO == "ill", "2", "1"))
    assert model.coef_[0, 0] > 1
    assert model.fit_.classes == ("1", "2")


def test_the_table_has_the_columns_names_and_the_errors_of_statsmodels():
    table = GLMClassifier().fit(FRAME, TWO).fit_.table()
    peer = sm.Logit(TWO == "ill", sm.add_constant(X)).fit(disp=0)
    assert list(table.index) == ["Intercept", "age", "dose", "mass"]
    assert_allclose(table["se"], peer.bse, rtol=1e-6)
    assert list(SVMClassifier().fit(FRAME, TWO).fit_.table().index) == list(table.index)
    assert MLPClassifier().fit(FRAME, TWO).fit_.inputs == ("age", "dose", "mass")


@each
def test_a_search_over_a_pipeline_rejects_an_absurd_penalty(model):
    pipeline = make_pipeline(StandardScaler(), model)
    name = f"{pipeline.steps[1][0]}__l2"
    y = response(model, np.where(ETA > 1.5, TWO, "fit"))
    search = GridSearchCV(pipeline, {name: [1e6, 1.0]}, cv=2).fit(X, y)
    assert search.best_params_ == {name: 1.0}
    assert search.best_score_ > 0.85


def test_an_offset_is_routed_through_a_search_and_a_pipeline():
    offset = np.log(WEIGHTS)
    counts = np.random.default_rng(1).poisson(np.exp(ETA / 4 + offset))
    peer = sm.GLM(counts, sm.add_constant(X), sm.families.Poisson(), offset=offset).fit()
    with sklearn.config_context(enable_metadata_routing=True):
        model = GLMRegressor("poisson").set_fit_request(offset=True)
        model.set_predict_request(offset=True).set_score_request(offset=True)
        grid = {"glmregressor__l2": [0, 1e4]}
        search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=2)
        predicted = search.fit(X, counts, offset=offset).best_estimator_.predict(X, offset=offset)
    assert_allclose(predicted, peer.fittedvalues, rtol=1e-6)


@each
def test_an_offset_is_added_and_never_forgotten(model):
    model = clone(model).fit(X, response(model), offset=X[:, 0])
    link = model.decision_function if is_classifier(model) else model.predict
    assert_allclose(link(X, offset=WEIGHTS) - link(X, offset=0 * WEIGHTS), WEIGHTS)
    with pytest.raises(rp.DataError, match="pass offset="):
        model.predict(X)


@each
@pytest.mark.parametrize("classes", [TWO, THREE], ids=["two", "three"])
def test_batches_approach_the_fit_and_survive_a_pickle(model, classes):
    y, stream = response(model, classes), clone(model)
    listed = {"classes": np.unique(y)} if is_classifier(model) else {}
    for k in range(36):
        rows = slice(k % 12 * 100, k % 12 * 100 + 100)
        stream.partial_fit(FRAME[rows], y[rows], **listed)
        if k == 2:
            copy = pickle.loads(pickle.dumps(stream))
        elif k > 2:
            copy.partial_fit(FRAME[rows], y[rows])
    assert stream.score(FRAME, y) > clone(model).fit(X, y).score(X, y) - 0.04
    assert_array_equal(copy.predict(FRAME), stream.predict(FRAME))


@each
def test_partial_fit_carries_on_from_fit(model):
    y = response(model)
    model = clone(model).fit(X, y)
    before = model.score(X, y)
    assert model.partial_fit(X[:2], y[:2]).score(X, y) > before - 0.04


@pytest.mark.parametrize("forms", [(np.asarray, sparse.csr_array), (sparse.csr_array, np.asarray)])
def test_a_networks_batches_may_be_dense_or_sparse(forms):
    model = MLPRegressor().fit(forms[0](X), Y).partial_fit(forms[1](X), Y)
    assert model.score(X, Y) > 0.95


def test_partial_fit_never_drops_what_fit_learnt():
    buffer = X.copy()
    model = GLMRegressor().fit(buffer, Y)
    pickled = pickle.dumps(model)
    buffer[:] = 0
    assert len(pickled) < Y.nbytes
    for one in (model, pickle.loads(pickled)):
        with pytest.raises(ValueError, match="needs the fitted rows again"):
            one.partial_fit(X, Y)
    assert not hasattr(GLMRegressor(l1=1), "partial_fit")


def test_a_first_batch_may_lack_classes_but_a_later_one_may_not_add_any():
    model = MLPClassifier().partial_fit(X[:1], ["b"], classes=["a", "b", "c"])
    assert model.predict_proba(X).shape == (1200, 3)
    with pytest.raises(ValueError, match="not among"):
        model.partial_fit(X[:1], ["z"])


def test_a_frame_is_not_copied():
    x = np.random.default_rng(2).normal(size=(60_000, 100))
    frame = pd.DataFrame(x, columns=[f"c{j}" for j in range(100)], copy=False)
    y = special.expit(x[:, 0]) > np.random.default_rng(3).random(len(x))
    GLMClassifier().fit(frame, y)  # loads the kernels
    tracemalloc.start()
    GLMClassifier().fit(frame, y).predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2


def test_without_scikit_learn_the_message_names_the_extra():
    script = "import sys; sys.modules['sklearn'] = None; import raphson.sklearn"
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install "raphson[sklearn]"' in ran.stderr.splitlines()[-1]


def test_an_array_after_a_table_leaves_no_names_behind():
    rng = np.random.default_rng(0)
    table, y = pd.DataFrame(rng.normal(size=(40, 2)), columns=["a", "b"]), rng.normal(size=40)
    model = GLMRegressor().fit(table, y)
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(table.to_numpy())

    model.fit(table.to_numpy()[:, :1], y)

    assert (model.n_features_in_, hasattr(model, "feature_names_in_")) == (1, False)
    with pytest.raises(ValueError, match="expecting 1 features"):
        model.predict(table.to_numpy())
