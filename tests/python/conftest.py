import dgm
import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def gaussian_frame():
    """Rows of a ~ N(0, 1) and b = 2a + N(0, 0.25)."""
    z = np.random.default_rng(0).normal(size=(4000, 2))
    return pd.DataFrame({"a": z[:, 0], "b": 2 * z[:, 0] + 0.5 * z[:, 1]}, index=np.arange(4000)[::-1])


@pytest.fixture(scope="session")
def gaussian_model(gaussian_frame):
    return dgm.fit(gaussian_frame, "gmm", set={"components": 1}, quiet=True)


@pytest.fixture(scope="session")
def typed_frame():
    """A frame with a column of each common dtype."""
    count = 400
    random = np.random.default_rng(1)
    seconds = pd.to_timedelta(random.integers(0, 10**7, count), unit="s")
    return pd.DataFrame(
        {
            "float64": random.normal(size=count),
            "float32": random.normal(size=count).astype("float32"),
            "uint8": random.integers(0, 256, count).astype("uint8"),
            "nullable": pd.array(
                np.where(random.random(count) < 0.2, None, random.integers(0, 99, count)), "Int32"
            ),
            "bool": random.random(count) < 0.3,
            "boolean": pd.array(random.choice([True, False, None], count), "boolean"),
            "text": random.choice(["red", "green"], count),
            "object": pd.Series(random.choice(["on", "off"], count), dtype=object),
            "size": pd.Categorical(
                random.choice(["S", "M", "L"], count), ["S", "M", "L", "XL"], ordered=True
            ),
            "code": pd.Categorical(random.choice([10, 25, 700], count), [700, 25, 10]),
            "time": (pd.Timestamp("2020-01-01") + seconds).as_unit("ms"),
            "zoned": (pd.Timestamp("2020-01-01", tz="Europe/Oslo") + seconds[::-1]),
            "duration": pd.to_timedelta(random.integers(0, 10**4, count), unit="s"),
            "compact_date": 20200100 + random.integers(1, 29, count) + 100 * random.integers(0, 12, count),
        }
    ).set_axis([f"row {index}" for index in range(count)])


@pytest.fixture(scope="session")
def typed_model(typed_frame):
    return dgm.fit(typed_frame, "any-order", epochs=3, quiet=True)
