"""words(text) against scikit-learn's vectorisers, and in every kind of fit."""

import json
import pickle
import subprocess
import sys
import unicodedata
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import data_file
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge

import raphson as rp
from raphson import plots, report
from raphson.design import Block
from raphson.formula import Spec, bags, learn
from raphson.formula.words import hashed_counts, tokens
from raphson.intake.request import Request
from raphson.models.telling import telling_words
from raphson.models.unpenalised import refuse_undetermined_words
from raphson.tables import open_table


@pytest.fixture(params=["python", "compiled"])
def either_path(request, monkeypatch):
    for name in "_WORTH_CALLING", "_WORTH_LOADING":
        monkeypatch.setattr(bags, name, 0 if request.param == "compiled" else np.inf)


def messages(n=300, distinct=150, seed=0):
    random = np.random.default_rng(seed)
    words = np.array([f"{stem}{k}" for k in range(distinct // 3) for stem in ("w", "É", "Дом")])
    shares = 1 / np.arange(2, len(words) + 2)
    drawn = [random.choice(words, k, p=shares / shares.sum()) for k in random.integers(0, 12, n)]
    frame = pd.DataFrame({"text": [", ".join(row) for row in drawn], "x": random.normal(size=n)})
    frame["g"] = random.choice(list("abc"), n)
    signal = np.array([2.0 * ("w0" in row) - 2.0 * ("É0" in row) for row in drawn])
    frame["y"] = signal + frame.x + random.normal(size=n)
    return frame.assign(spam=np.where(frame.y > 0, "spam", "ham"))


def learnt(term, texts, frequency=None):
    table = open_table({"y": np.zeros(len(texts)), "text": texts})
    return learn(f"y ~ 0 + {term}", table, frequency=frequency)


def encoded(spec, texts):
    return spec.encode(open_table({"text": texts})).design.toarray()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't pay £5, A_b!", ["don", "t", "pay", "5", "a_b"]),
        ("Café CAFE\u0301 Straße STRASSE", ["café", "café", "strasse", "strasse"]),
        ("İzmir \ufb01n \uff21\uff22 Brand™", ["izmir", "fin", "ab", "brand"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("ที่นี่ ดี ครับ", ["ที่นี่", "ดี", "ครับ", "ครั", "รับ"]),
        ("我爱北京ok好", ["我爱", "爱北", "北京", "ok", "好"]),
        ("한국어 공부", ["한국어", "공부"]),
        ("co\xadoperate ❤\ufe0f \u0301x\u200by", ["cooperate", "x", "y"]),
        (" ... ", []),
    ],
)
def test_what_a_word_is(text, expected):
    assert tokens(text) == expected
    assert tokens(unicodedata.normalize("NFD", text)) == expected


TRICKY = "aB_1 .\n\0é\u0301\u200d我京かﾞกดีะßİ\ufdfa𠀀😀"


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.text(TRICKY, max_size=30) | st.text("กดี", max_size=20) | st.text(), max_size=6))
def test_the_compiled_scanner_finds_the_same_words(texts):
    from raphson.formula.scanning import scan
    from raphson.tables.columns import Texts

    terms, ids, starts = scan(Texts(texts), 1)
    words = [terms.tolist()[k] for k in ids]

    assert [words[starts[k] : starts[k + 1]] for k in range(len(texts))] == [*map(tokens, texts)]


def test_batches_of_a_long_sliced_column_share_one_vocabulary(monkeypatch):
    monkeypatch.setattr("raphson.formula.scanning._BATCH", 500)
    monkeypatch.setattr(bags, "_WORTH_CALLING", 0)
    texts = messages(600, 3000).text.tolist()
    column = pa.array(["skipped", *texts], pa.large_string())[1:]

    expected = CountVectorizer(token_pattern=r"\w+").fit_transform(texts).toarray()
    assert np.array_equal(learnt("words(text)", column).design.toarray(), expected)


@pytest.mark.parametrize("tfidf", [False, True])
@pytest.mark.parametrize(
    ("ngrams", "binary", "least"), [(1, False, 1), (2, True, 1), (3, False, 2)]
)
def test_columns_are_scikit_learns(either_path, tfidf, ngrams, binary, least):
    train, new = messages().text, messages(40, 600, seed=1).text
    peer = (TfidfVectorizer if tfidf else CountVectorizer)(
        token_pattern=r"\w+", ngram_range=(1, ngrams), binary=binary, min_df=least
    )
    term = f"words(text, ngrams={ngrams}, tfidf={tfidf}, binary={binary}, min_count={least})"
    frame = learnt(term, train)

    np.testing.assert_allclose(frame.design.toarray(), peer.fit_transform(train).toarray())
    assert frame.spec.names == tuple(f"{term}[{word}]" for word in peer.get_feature_names_out())
    np.testing.assert_allclose(encoded(frame.spec, new), peer.transform(new).toarray())


def test_a_bucket_is_the_crc32_of_the_word(either_path):
    expected = np.zeros((4, 97))
    for word in "né", "né", "b", "né né", "né b":
        expected[1, zlib.crc32(word.encode()) % 97] += 1
    expected[3, 0xCBF43926 % 97] = 1  # the standard check value
    texts = ["", "Né né, B", None, "123456789"]

    assert np.array_equal(hashed_counts(texts, 97, 2).toarray(), expected)
    assert np.array_equal(learnt("words(text, 2, buckets=97)", texts).design.toarray(), expected)
    assert hashed_counts([], 5, 2).shape == (0, 5)
    assert hashed_counts(["", "!"], 5, 3).nnz == 0
    assert hashed_counts(["half \ud83d emoji"], 97).sum() == 2


def test_hashed_tfidf_ignores_buckets_that_the_fit_never_saw():
    spec = learnt("words(text, tfidf=True, buckets=1000)", ["a b", "a"]).spec

    assert sorted(encoded(spec, ["a stranger"])[0])[-2:] == [0, 1]


@pytest.mark.parametrize("copies", [1, 20])
@pytest.mark.parametrize(
    "column",
    [
        list,
        lambda v: np.array(v, object),
        pd.Series,
        lambda v: pd.Series(v, dtype=object).fillna(np.nan),
        pd.Categorical,
        pl.Series,
        lambda v: pa.chunked_array([v[:2], v[2:]]),
    ],
)
def test_no_text_is_missing_or_a_number(either_path, column, copies):
    frame = learnt("words(text)", column(["NA", "None", "123", "", None] * copies))

    assert frame.spec.names == ("words(text)[123]", "words(text)[na]", "words(text)[none]")
    expected = [[0, 1, 0], [0, 0, 1], [1, 0, 0], [0, 0, 0], [0, 0, 0]] * copies
    assert frame.design.toarray().tolist() == expected


def test_files_and_numeric_cells_give_text(tmp_path):
    (path := tmp_path / "t.csv").write_text("y,text\n1,NA\n2,007\n3,\n,lost\n")
    frame = learn("y ~ words(text) + .", open_table(path))

    assert frame.spec.names == ("Intercept", "words(text)[007]", "words(text)[na]")
    assert frame.missing == {"y": 1}
    assert encoded(learnt("words(text)", ["12", 3]).spec, [12.0, np.nan]).tolist() == [
        [1, 0],
        [0, 0],
    ]


def test_a_frequency_repeats_its_text():
    texts, counts = messages(40).text, np.arange(40) % 3 + 1
    term = "words(text, tfidf=True, min_count=3)"
    weighted, repeated = learnt(term, texts, counts * 1.0), learnt(term, np.repeat(texts, counts))

    np.testing.assert_allclose(encoded(weighted.spec, texts), encoded(repeated.spec, texts))


@pytest.mark.parametrize(
    "terms", ["x + words(text)", "words(text) + g + x:g", "0 + words(g) + x + words(text) + g"]
)
def test_a_large_block_holds_words_beside_other_terms(terms):
    design = learn(f"y ~ {terms}", open_table(messages(1000, 1500))).design
    (block, basis), w = Block.from_design(design), np.linspace(1, 2, 1000)
    X, v = design.toarray() - basis.centre, np.cos(np.arange(design.width))
    half = block.half_gram(w)

    assert block.sparse is not None
    np.testing.assert_allclose(block.times(v), X @ v, atol=1e-10)
    np.testing.assert_allclose(block.curve(v, w), X.T @ (w * (X @ v)), atol=1e-9)
    np.testing.assert_allclose(half + half.T, (X.T * w) @ X, atol=1e-9)


def test_a_ridge_on_words_numbers_and_factors_is_scikit_learns():
    data = messages(1500, 3000)
    counts = CountVectorizer(token_pattern=r"\w+").fit_transform(data.text)
    X = sparse.hstack([data[["x"]], counts, np.c_[data.g == "b", data.g == "c"] * 1.0]).tocsr()
    peer = LogisticRegression(alpha=2, solver="newton-cg", tol=1e-12).fit(X, data.spam)

    fit = rp.glm("spam ~ x + words(text) + g", data, family="binomial", l2=2, tol=1e-14)

    np.testing.assert_allclose(fit.coef, np.r_[peer.intercept_, peer.coef_[0]], atol=1e-5)
    np.testing.assert_allclose(fit.predict(data), peer.predict_proba(X)[:, 1], atol=1e-5)
    summary = fit.summary()
    assert "for spam: w0 (" in summary
    assert "for ham: é0 (" in summary
    assert "g[T.b]" in summary
    assert len(summary.splitlines()) < 25


def test_each_fold_learns_its_own_words_and_frequencies():
    data, folds = messages(120), np.arange(120) % 3
    expected = []
    for k in range(3):
        train, test = data[folds != k], data[folds == k]
        peer = TfidfVectorizer(token_pattern=r"\w+", min_df=2).fit(train.text)
        ridge = Ridge(alpha=2).fit(peer.transform(train.text).toarray(), train.y)
        expected.append(np.mean((ridge.predict(peer.transform(test.text)) - test.y) ** 2))

    found = rp.cv("y ~ words(text, tfidf=True, min_count=2)", data, l2=[3], folds=folds)

    np.testing.assert_allclose(found.losses[:, 0], expected, rtol=1e-6)


def test_telling_words_by_class():
    spec = learnt("words(text)", ["a b c"]).spec
    every = np.array([[2.0, -1, -1], [-1, 2, -1], [-1, -1, 2]])
    lines = telling_words(spec, every, ("x", "y", "z"))

    assert lines[1:3] == ["  for x: a (2.00)", "  against x: b (-1.00), c (-1.00)"]
    assert telling_words(spec, every[1:] - every[0], ("x", "y", "z"))[1:] == lines[1:]
    assert telling_words(spec, np.array([0, 1.0, 3]), None)[1:] == [
        "  positive: c (3.00), b (1.00)",
        "  negative: none",
    ]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ g * words(text)", "cannot be in an interaction"),
        ("words(text) ~ x", "cannot be the response"),
        ("y ~ log(words(text))", "inside another call"),
        ("y ~ words(x + 1)", "name of a column"),
        ("y ~ words(text, ngrams=0)", "ngrams must be"),
        ("y ~ words(text, tfidf='yes')", "True or False"),
        ("y ~ words(text, buckets=1000000000)", "buckets must be"),
        ("y ~ words(text, buckets=8, min_count=2)", "not both"),
        ("y ~ words(text, min_count=999)", "Lower min_count"),
        ("y ~ words(txet)", "text"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(rp.DataError, match=message):
        rp.glm(formula, messages(40), l2=1)


@pytest.mark.parametrize(
    ("response", "family", "n", "message"),
    [
        ("y", "gaussian", 150, "150 rows cannot determine.*l2=1"),
        ("spam", "binomial", 1500, "does not exist.*l2=1"),
        ("g", "multinomial", 1500, "does not exist.*l2=1"),
    ],
)
def test_many_words_without_a_penalty_are_refused_by_counting(response, family, n, message):
    formula = f"{response} ~ words(text)"
    request = Request(formula, messages(n, 900), rp.families.resolve(family, None), {})
    inputs = request.read()

    with pytest.raises(rp.DataError, match=message):
        refuse_undetermined_words(inputs, request.likelihood(inputs))


@pytest.mark.parametrize("term", ["words(text, 2, tfidf=True)", "words(text, buckets=64)"])
def test_a_saved_model_predicts_the_same(term, tmp_path):
    data = messages()
    fit = rp.glm(f"g ~ words(g) + x + {term}", data, family="multinomial", l2=1)
    fit.save(tmp_path / "m.json")

    for copy in rp.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(fit)):
        assert np.array_equal(copy.predict(data), fit.predict(data))
        assert copy.summary() == fit.summary()


def test_a_file_from_the_first_release_still_predicts():
    fit = rp.load(Path(__file__).parent / "fixtures" / "words-v1.json")
    new = {"text": ["CAFE\u0301", "tea", None, "tea tea stranger"], "tag": ["", "", "", "hot"]}

    assert fit.predict(new) == pytest.approx([3, 5, 1, 15])


@pytest.mark.parametrize(
    "damage",
    [
        {"words": ["a", "a"]},
        {"words": ["a", 1]},
        {"words": ["a", "b c"]},
        {"words": []},
        {"idf": [1.0]},
        {"idf": [1.0, -1.0]},
        {"idf": [1.0, 10**400]},
        {"text": "log(text)"},
        {"levels": ["a", "b"]},
    ],
)
def test_a_damaged_vocabulary_is_refused(damage):
    saved = json.loads(json.dumps(learnt("words(text, tfidf=True)", ["a b"]).spec.to_json()))
    saved["predictors"][0].update(damage)

    with pytest.raises(rp.DataError, match="damaged"):
        Spec.from_json(saved)


def test_a_million_buckets_are_within_the_limits():
    assert learnt("words(text, buckets=1048576)", ["a"]).design.width == 2**20


def test_effects_plots_and_the_report_leave_the_text_aside(tmp_path):
    data = messages(80)
    fit = rp.glm("y ~ words(text) + x", data, l2=1)

    assert fit.marginal_effects()["effect"].to_dict() == pytest.approx({"x": fit.coef["x"]})
    x, mean = plots.effect(fit, "x", ax=report.markup.sheet()).lines[0].get_data()
    np.testing.assert_allclose(mean, fit.coef["Intercept"] + fit.coef["x"] * x)
    with pytest.raises(ValueError, match="free text"):
        plots.effect(fit, "text")
    with pytest.raises(ValueError, match="only words"):
        rp.glm("y ~ words(text)", data, l2=1).marginal_effects()
    report.write(fit, tmp_path / "r.html")
    assert "Most telling" in (tmp_path / "r.html").read_text()


def test_a_few_words_are_one_term_to_drop1_and_step():
    data = messages()
    fit = rp.glm("y ~ x + words(text, min_count=50) + g", data)
    row = fit.drop1().loc["words(text, min_count=50)"]

    assert row["deviance"] == pytest.approx(rp.glm("y ~ x + g", data).deviance)
    assert row["df"] == fit.vif()["df"].iloc[1] == len(fit.terms) - 4
    assert rp.step(fit, criterion="bic").formula == "y ~ x + words(text, min_count=50)"


def test_one_message_does_not_load_numba():
    script = """
import sys, raphson as rp
from raphson.formula.words import hashed_counts
rp.glm("y ~ words(t)", {"y": [1, 2], "t": ["é a", "b"]}, l2=1).predict({"t": "é b"})
assert hashed_counts(["né le 5"], 2**20).nnz == 3 and "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_sms_is_read_and_spam_is_told_from_ham():
    path = data_file("sms_spam.tsv")
    file = rp.File(path, names=["label", "text"], quotes=False)
    lines = [line.split("\t") for line in path.read_text("utf-8").removesuffix("\n").split("\n")]
    labels, texts = map(np.array, zip(*lines, strict=True))
    formula = "label ~ words(text)"

    assert open_table(file).texts("text").tolist() == texts.tolist()
    assert rp.glm(formula, file, family="binomial", l2=1).nobs == 5574
    fit = rp.glm(formula, {"label": labels[::2], "text": texts[::2]}, family="binomial", l2=1)
    assert np.mean(fit.predict({"text": texts[1::2]}, "class") == labels[1::2]) > 0.97
