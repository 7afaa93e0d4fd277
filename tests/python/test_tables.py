"""Each kind of table keeps its types, categories and index."""

import dgm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal


def test_samples_have_training_dtypes_after_save_and_load(typed_frame, typed_model):
    samples = typed_model.sample(200, seed=1)
    assert_series_equal(samples.dtypes, typed_frame.dtypes)
    assert list(samples["size"].cat.categories) == ["S", "M", "L", "XL"]
    assert set(samples["code"]) == {10, 25, 700}
    assert pd.to_datetime(samples["compact_date"].astype(str), format="%Y%m%d").median().year == 2020
    assert samples["nullable"].isna().any() and samples["float64"].notna().all()
    typed_model.save("m.dgm")
    assert_frame_equal(dgm.load("m.dgm").sample(200, seed=1), samples)


def test_impute_keeps_index_dtypes_and_observed_cells(typed_frame, typed_model):
    frame = typed_frame.assign(extra=[{"key": index} for index in range(len(typed_frame))])
    nullable_columns = ["float32", "text", "object", "size", "code", "time", "zoned", "duration"]
    for offset, name in enumerate(nullable_columns):
        frame.loc[frame.index[offset::9], name] = None
    original = frame.copy()
    filled = typed_model.impute(frame)
    assert_frame_equal(frame, original)
    assert_series_equal(filled.dtypes, frame.dtypes)
    assert filled.notna().all(axis=None)
    for name in frame:
        assert_series_equal(filled[name][frame[name].notna()], frame[name].dropna())


def test_prediction_has_dtype_of_target(typed_frame, typed_model):
    for target in ["bool", "size"]:
        result = typed_model.predict(typed_frame.drop(columns=target), target)
        assert result["prediction"].dtype == typed_frame[target].dtype
        assert result.index.equals(typed_frame.index)
        np.testing.assert_allclose(result.filter(like="p_").sum(axis=1), 1)


def test_every_kind_of_table_gives_same_scores(gaussian_frame, gaussian_model):
    expected = gaussian_model.score(gaussian_frame)
    assert expected.index.equals(gaussian_frame.index)
    assert_frame_equal(gaussian_model.score(gaussian_frame[:1]), expected[:1], atol=1e-5)
    gaussian_frame.to_csv("rows.csv", index=False)
    for table, result_type in [
        (gaussian_frame.rename(columns=str.upper).iloc[:, ::-1], pd.DataFrame),
        (pl.from_pandas(gaussian_frame), pl.DataFrame),
        (pa.Table.from_pandas(gaussian_frame), pa.Table),
        (gaussian_frame.to_numpy(), np.ndarray),
        ("rows.csv", pd.DataFrame),
    ]:
        result = gaussian_model.score(table)
        assert isinstance(result, result_type)
        np.testing.assert_allclose(np.asarray(result), expected, atol=1e-5)


def test_polars_schema_is_kept():
    random = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "x": pl.Series(random.normal(size=300), dtype=pl.Float32),
            "n": pl.Series([None, *random.integers(0, 50, 299).tolist()], dtype=pl.Int16),
            "level": pl.Series(
                [None, *random.choice(["low", "high"], 299).tolist()], dtype=pl.Enum(["low", "mid", "high"])
            ),
            "kind": pl.Series([None, *random.choice(["a", "b"], 299).tolist()], dtype=pl.Categorical),
            "day": pl.Series(random.integers(18000, 19000, 300)).cast(pl.Date),
        }
    )
    model = dgm.fit(frame, "gmm", quiet=True)
    filled = model.impute(frame)
    assert model.sample(20).schema == filled.schema == frame.schema
    assert filled[1:].equals(frame[1:]) and None not in filled.row(0)


def test_array_columns_keep_their_positions(gaussian_frame):
    array = gaussian_frame.to_numpy(dtype=np.float32)
    model = dgm.fit(array, "gmm", set={"components": 1}, context="x0", quiet=True)
    samples = model.sample(500, given=np.array([[1.0]]), seed=0)
    assert samples.dtype == np.float32
    np.testing.assert_allclose(samples.mean(axis=0), [1, 2], atol=0.1)
    np.testing.assert_allclose(model.impute(np.array([[1, np.nan]])), [[1, 2]], atol=0.05)
    with pytest.raises(ValueError, match="2 columns"):
        model.score(array[:, :1])


def test_integer_labels_and_mixed_objects(gaussian_frame):
    frame = pd.DataFrame(gaussian_frame.to_numpy()).astype(object)
    frame.iloc[0, 1] = "?"
    model = dgm.fit(frame, "gmm", set={"components": 1}, missing_values="?", quiet=True)
    assert model.sample(3).dtypes.to_dict() == {0: object, 1: float}
    filled = model.impute(frame)
    assert filled.iloc[0, 1] == pytest.approx(2 * frame.iloc[0, 0], abs=0.05)
    assert_frame_equal(filled[1:], frame[1:])


def test_array_without_target_is_refused_if_ambiguous(gaussian_frame):
    array = gaussian_frame.assign(c=np.random.default_rng(0).normal(size=4000))[["a", "c", "b"]].to_numpy()
    model = dgm.fit(array, "gmm", set={"components": 1}, drop="x1", quiet=True)
    np.testing.assert_allclose(model.predict(array[:9], "x2")[:, 0], 2 * array[:9, 0], atol=0.06)
    with pytest.raises(ValueError, match="all of them"):
        model.predict(array[:9, :2], "x2")


def test_fractional_fills_are_not_rounded_to_integer_dtype(gaussian_model):
    filled = gaussian_model.impute(pd.DataFrame({"a": pd.array([None, 3], "Int64"), "b": [1, 6]}))
    np.testing.assert_allclose(filled["a"], [2 / 4.25, 3], atol=0.03)
    assert filled["b"].dtype == "int64"


def test_impute_fills_empty_columns(typed_frame, typed_model):
    filled = typed_model.impute(
        typed_frame[:5].assign(text=np.nan, size=pd.Categorical([None] * 5), float64=np.nan)
    )
    assert filled["text"].isin(["red", "green"]).all() and filled.notna().all(axis=None)


def test_interval_and_mixed_categories(gaussian_frame):
    frame = pd.DataFrame(
        {
            True: gaussian_frame["a"],
            "bin": pd.cut(gaussian_frame["b"], 3),
            "mixed": pd.Categorical([1, "a"] * 2000),
        }
    )
    model = dgm.fit(frame, "gmm", set={"components": 2}, quiet=True)
    assert model.sample(5).shape == (5, 3)
    frame.iloc[0, 1:] = None
    filled = model.impute(frame)
    assert_series_equal(filled.dtypes, frame.dtypes)
    assert filled.notna().all(axis=None)


@pytest.mark.parametrize("dtype", [pl.String, pl.Enum([" a", "b "])])
def test_padded_labels_keep_their_spelling(gaussian_frame, dtype):
    frame = pl.DataFrame({"": np.arange(4000), "x": gaussian_frame["a"].to_numpy()}).with_columns(
        pl.Series("label", [None, " a", "b ", " a"] * 1000, dtype)
    )
    model = dgm.fit(frame, "gmm", set={"components": 1}, quiet=True)
    filled = model.impute(frame)
    assert filled.schema == frame.schema
    assert set(model.sample(50, complete=True, seed=0)["label"]) == set(filled["label"]) == {" a", "b "}


def test_big_endian_and_sparse_numbers(gaussian_frame, gaussian_model):
    expected = gaussian_model.score(gaussian_frame).to_numpy()
    for table in [gaussian_frame.to_numpy().astype(">f8"), gaussian_frame.astype(pd.SparseDtype(float))]:
        model = dgm.fit(table, "gmm", set={"components": 1}, quiet=True)
        np.testing.assert_allclose(np.asarray(model.score(table)), expected)


def test_one_row_scores_as_in_batch(typed_frame, typed_model):
    rows = pd.concat([typed_model.score(typed_frame[index : index + 1]) for index in range(12)])
    assert_frame_equal(rows, typed_model.score(typed_frame[:12]), atol=1e-3)


def test_kept_columns_have_dtypes_of_cases(gaussian_model):
    identifiers = pd.array([2**60 + 1, None], "Int64")
    samples = gaussian_model.sample(2, given=pd.DataFrame({"a": [0.0, 1.0], "id": identifiers}), keep="id")
    assert samples["id"].array.equals(identifiers.repeat(2))


def test_model_file_has_no_labels_of_excluded_columns(gaussian_frame, tmp_path):
    frame = gaussian_frame.assign(patient=pd.Categorical([f"name{index}" for index in range(4000)]))
    with pytest.warns(dgm.DataWarning, match="excluded column 'patient'") as record:
        model = dgm.fit(frame, "gmm", set={"components": 1}, quiet=True)
    assert record[0].filename == __file__
    model.save("m.dgm")
    assert (tmp_path / "m.dgm").stat().st_size < 20_000
    assert list(model.sample(1).columns) == ["a", "b"]
