import naive_evaluation as naive
import pytest
from scipy.spatial.distance import pdist

import metricknn as mk
from metricknn.evaluation.sample import DistanceSample
from metricknn.report.result_charts import tsne_map


@pytest.mark.slow
def test_a_map_keeps_separate_classes_apart():
    result = mk.evaluate(*naive.split(150, gap=20), k=1)
    chart = tsne_map("", DistanceSample(result), result)
    distances = pdist(chart.points)
    same = pdist(chart.codes[:, None]) == 0
    assert distances[same].mean() < distances[~same].mean() / 2
