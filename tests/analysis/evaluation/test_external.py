import numpy as np
import pytest

from uraft_jax.analysis.evaluation.cases import Case
from uraft_jax.analysis.evaluation.external import load_external_method
from uraft_jax.errors import UraftError

Y, X = np.mgrid[:32, :48]
TRUTH = np.stack([0.1 * X, 1 + 0.05 * Y], -1)
CASE = Case("jet", "pairs/jet/Run_1_img1.tif", X, X, TRUTH)


def create_openpiv_rows():
    x, y = np.meshgrid([8.0, 16, 24, 32, 40], [24.0, 16, 8])
    u, v = 0.1 * (x - 0.5), -(1 + 0.05 * (31.5 - y))
    return np.stack([x, y, u, v, (x == 40) & (y == 24), (x == 40) & (y == 8)], -1).reshape(-1, 6)


@pytest.mark.parametrize("savetxt_options", [{}, {"newline": "\r\n", "encoding": "utf-8-sig", "delimiter": "\t"}])
def test_openpivs_grid_is_flipped_to_y_down_and_keeps_its_flags_and_mask(tmp_path, savetxt_options):
    np.savetxt(tmp_path / "run_1.TXT", create_openpiv_rows(), header="x y u v flags mask", **savetxt_options)
    field = load_external_method(tmp_path)(CASE)
    np.testing.assert_allclose(field.flow[8:24, 8:32], TRUTH[8:24, 8:32], atol=1e-6)
    assert field.flagged[7, 40] and not field.flagged[24, 8]
    assert np.isnan(field.flow[24, 40]).all()


def test_vectors_at_frame_a_are_converted_to_the_midpoint(tmp_path):
    # A particle that starts at x is displaced by u = 0.1 (x + u / 2).
    np.save(tmp_path / "Run_1_flow.npy", TRUTH / [0.95, 0.975])
    np.testing.assert_allclose(load_external_method(tmp_path, "frame_a")(CASE).flow[2:], TRUTH[2:], atol=2e-3)


def test_the_subdirectory_decides_between_fields_of_one_name(tmp_path):
    for directory, value in (("jet", 1.0), ("wake", 2.0)):
        (tmp_path / directory).mkdir()
        np.save(tmp_path / directory / "Run_1.npy", np.full_like(TRUTH, value))
    assert (load_external_method(tmp_path)(CASE).flow == 1).all()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"Run_10.npy": TRUTH}, "no field for pairs/jet/Run_1_img1.tif"),
        ({"Run_1.npy": TRUTH, "Run_1_flow.npy": TRUTH}, "could both be"),
        ({"Run_1.npy": TRUTH[::8, ::8]}, "is 6 x 4 px, but its frames are 48 x 32 px"),
        ({"Run_1.txt": create_openpiv_rows()[:, :4]}, "not OpenPIV's columns"),
        ({"Run_1.txt": create_openpiv_rows()[1:]}, "rectangular grid"),
        ({"Run_1.txt": create_openpiv_rows() / 100}, "write it in pixels"),
    ],
)
def test_a_field_that_cannot_be_scored_is_refused_with_a_message(tmp_path, files, message):
    for name, array in files.items():
        (np.save if name.endswith("npy") else np.savetxt)(tmp_path / name, array)
    with pytest.raises(UraftError, match=message):
        load_external_method(tmp_path)(CASE)
