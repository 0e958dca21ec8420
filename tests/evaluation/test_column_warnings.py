import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main

random = np.random.default_rng(0)
LABELS = random.integers(2, size=120)
GRADES = random.integers(1, 6, (120, 5)) + 4 * LABELS[:, None]
SERIALS = np.sort(random.integers(400_000, 1_400_000, 120))
SERIALS[10::10] = SERIALS[9:-1:10]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_a_dominant_column_is_named(metric):
    with pytest.warns(UserWarning, match="column 6 of the features makes up 100%"):
        mk.evaluate(np.c_[GRADES, SERIALS], LABELS, metric=metric)
    with pytest.warns(UserWarning, match="the column 'income' makes up"):
        mk.evaluate(pd.DataFrame(GRADES).add_prefix("g").assign(income=SERIALS / 7), LABELS, metric=metric)


@pytest.mark.filterwarnings("error")
def test_no_warning_once_columns_are_scaled_or_for_one_outlier():
    mk.evaluate(np.c_[GRADES, SERIALS], LABELS, norm="zscore")
    mk.evaluate(np.c_[GRADES, SERIALS], LABELS, metric="mahalanobis")
    mk.evaluate(np.c_[GRADES, np.r_[1e9, random.normal(size=119)]], LABELS)


def test_the_command_line_gives_the_number_that_drops_the_column(tmp_path):
    np.savetxt(tmp_path / "a.data", np.c_[LABELS, SERIALS, GRADES], "%d", ",")
    command = ["eval", str(tmp_path / "a.data"), "--label-column", "1", "--k", "1"]
    output = CliRunner().invoke(main, command).output
    assert "Warning: column 2 of a.data holds whole numbers that seldom or never repeat" in output
    assert "Warning: column 2 makes up 100%" in output
    assert "column 2" not in CliRunner().invoke(main, [*command, "--drop-column", "2"]).output
