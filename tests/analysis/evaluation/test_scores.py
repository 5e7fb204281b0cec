import numpy as np
import pytest

from uraft_jax.analysis.evaluation.cases import Case, get_flow_class
from uraft_jax.analysis.evaluation.report import evaluate, format_text
from uraft_jax.analysis.evaluation.scores import Field, Scores, combine_counts, count_errors
from uraft_jax.errors import UraftError

NAN = np.nan


def test_every_score_matches_its_definition():
    truth = np.array([[[1, 0], [1, 0], [1, 0], [1, 0], [0, 2], [0, 0], [NAN, NAN]]])
    flow = np.array([[[1, 0], [1.1, 0], [4, 4], [1, 1.5], [NAN, NAN], [NAN, NAN], [9, 9]]])
    flagged = np.array([[0, 1, 1, 0, 0, 0, 0]], bool)
    scores = combine_counts([count_errors(Field(flow, flagged, np.full((1, 7), 0.5)), truth)])
    assert scores.aee == pytest.approx((0 + 0.1 + 5 + 1.5 + 2 + 0) / 6)
    assert (scores.good, scores.covered_u, scores.covered_v) == (2 / 5, 3 / 4, 2 / 4)
    assert (scores.wrong_flagged, scores.accurate_flagged) == (2 / 3, 1 / 2)


def test_pairs_weigh_equally_and_a_method_without_flags_has_no_flag_scores():
    counts = [
        count_errors(Field(np.full((n, n, 2), [4.0, 4.0 * n])), np.full((n, n, 2), [4.0, 0])) for n in (1, 3)
    ]
    assert combine_counts(counts) == Scores(pairs=2, aee=8.0, good=1.0, wrong=1.0)


@pytest.mark.parametrize(
    ("name", "group"),
    [
        ("test/backstep_Re800_00001_img1.tif", "backstep"),
        ("JHTDB_channel_00176_img1.tif", "JHTDB_channel"),
        ("JHTDB_channel_hd_00001_img1.tif", "JHTDB_channel_hd"),
        ("rig/jet/001a.png", "jet"),
        ("record 7", "all"),
    ],
)
def test_a_class_comes_from_the_name_or_else_the_directory(name, group):
    assert get_flow_class(name) == group


def create_uniform_case(group, truth):
    return Case(group, "pair", np.zeros((2, 2)), np.zeros((2, 2)), np.full((2, 2, 2), truth))


def test_published_rows_appear_marked_and_only_for_a_published_class():
    methods = {"zero": lambda case: Field(np.zeros((2, 2, 2)))}
    lines = format_text(evaluate(methods, [create_uniform_case("sqg", [0.3, 0.4])])).splitlines()
    assert ["zero", "(measured)", "-", "-", "-", "-", "50.0"] in map(str.split, lines)
    assert ["URAFT-PIV", "(published)", "6.5", "6.6", "8.1", "12.5", "13.2"] in map(str.split, lines)
    assert "other pairs" in lines[-1]
    assert "published" not in format_text(evaluate(methods, [create_uniform_case("jet", 1.0)]))
    with pytest.raises(UraftError, match="no pair with ground truth"):
        evaluate(methods, [create_uniform_case("jet", NAN)])
