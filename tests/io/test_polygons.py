import pytest

from uraft_jax import UraftError
from uraft_jax.io.polygons import read_polygons

TRIANGLE = [[1.5, 2], [30, 2], [30, 40]]


def parse_polygons(tmp_path, text):
    (tmp_path / "mask.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return [polygon.tolist() for polygon in read_polygons(tmp_path / "mask.csv")]


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2\n30,2\n30,40",
        "# x y\n 1.5  2\n30 2\n# the tip\n30 40\n\n",
        "\ufeffX;Y\r\n1,5;2\r\n30;2\r\n30;40\r\n;\r\n",
        'Nozzle, côté gauche\n\n"y (px)"\t"x (px)"\r2\t1.5\r2\t30\r40\t3e1\r',
        "x,y,Name,remarks\n1.5,2,\u00e9,tip\n30,2,e\u0301\n30,40,\u00e9",
        " ,X,Y\n1,1.5,2\n2,30,2\n3,30,40\n",
    ],
)
def test_one_polygon_is_read_from_each_csv_dialect(tmp_path, text):
    assert parse_polygons(tmp_path, text) == [TRIANGLE]


def test_named_polygons_may_have_empty_rows_and_names_given_once(tmp_path):
    text = "polygon,x,y\nrod,1.5,2\n\nRod,30,2\nrod,30,40\n\nwall,1.5,2\n,30,2\n,30,40"
    assert parse_polygons(tmp_path, text) == [TRIANGLE, TRIANGLE]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has 0 vertices"),
        ("polygon,x,y\nrod,1,2\nrod,3,4", "polygon 'rod' has 2 vertices"),
        ("1,2\n3,4\n5,1\n\n7,8\n9,9\n7,1", "line 5: follows an empty row"),
        ("x,y\n1,5,2\n3,4\n5,1", "line 2: has more than 2 values"),
        ("x;y\n1,200;2\n3;4\n5;1", "thousands or decimals"),
        ("x;y\n1.200;2,5\n3;4\n5;1", "thousands or decimals"),
        ("polygon,x,y\n,1,2", "line 2: has no name"),
        ("x,y\n1,2\n3,n/a\n5,1", "line 3: y must be a number"),
        ("kind,x,y\n", "the columns must be"),
        ("x,y\n".encode("utf-16"), "not UTF-8"),
        pytest.param("1,2\n" * 300_000, "exceeds the limit", id="huge"),
    ],
)
def test_ambiguous_or_invalid_file_is_rejected_with_its_cause(tmp_path, text, cause):
    with pytest.raises(UraftError, match=cause):
        parse_polygons(tmp_path, text)
