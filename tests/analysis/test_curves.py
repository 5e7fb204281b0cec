import io

import pytest

from uraft_jax.analysis.curves import create_curves_figure
from uraft_jax.errors import UraftError

ROWS = """{"step": 1, "loss": 100.0, "loss/$_^$": 1.0}
{"step": 2, "loss": null, "loss/$_^$": 2.0}
{"step": 3, "loss": 1.0, "validation/loss": 2.0}
{"step": 4, "lo"""


def test_each_metric_has_a_panel_with_training_and_validation_curves(tmp_path):
    (tmp_path / "metrics.jsonl").write_text(ROWS)
    figure = create_curves_figure(tmp_path)
    loss, term = figure.axes
    assert [list(line.get_xdata()) for line in loss.lines] == [[1, 2, 3], [3]]
    assert list(term.lines[0].get_ydata()) == [1, 2]
    assert (loss.get_yscale(), term.get_yscale()) == ("log", "linear")
    figure.savefig(io.BytesIO(), format="svg")  # a name that is not valid mathematics stays text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "has no metrics.jsonl"),
        ("", "no step"),
        ("[1]\n", "line 1: not a row"),
        ('{"step": 1, "loss": "low"}\n', "line 1: not a row"),
    ],
)
def test_a_directory_without_curves_is_refused(tmp_path, text, message):
    if text is not None:
        (tmp_path / "metrics.jsonl").write_text(text)
    with pytest.raises(UraftError, match=message):
        create_curves_figure(tmp_path)
