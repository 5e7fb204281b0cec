import h5py
import numpy as np
import pytest
from scipy.io import savemat

from uraft_jax.errors import UraftError
from uraft_jax.io.flow_files import count_fields, read_flow, write_flo

FIELDS = np.arange(5 * 3 * 4 * 2, dtype=np.float32).reshape(5, 3, 4, 2)
U, V = np.moveaxis(FIELDS, -1, 0)


def write_hdf5(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.update(arrays)


def move_first_axis_last(array):
    return np.moveaxis(array, 0, -1)


SERIES = {
    "last.npy": lambda path: np.save(path, FIELDS),
    "first.npy": lambda path: np.save(path, np.moveaxis(FIELDS, -1, 1).astype(">f8")),
    "both.h5": lambda path: write_hdf5(path, **{"run/velocity": FIELDS, "time": np.arange(5)}),
    "separate.HDF5": lambda path: write_hdf5(path, U=U, V=V, p=U),
    "separate.mat": lambda path: savemat(
        path, {"u": move_first_axis_last(U), "v": move_first_axis_last(V), "title": "jet"}
    ),
    "both.mat": lambda path: savemat(path, {"flow": move_first_axis_last(FIELDS)}),
    "v7.3.mat": lambda path: write_hdf5(
        path, u=move_first_axis_last(U).T, v=move_first_axis_last(V).T
    ),  # MATLAB stores its axes in reverse
}
SINGLE = {
    "one.flo": lambda path: write_flo(path, FIELDS[3]),
    "one.npy": lambda path: np.save(path, FIELDS[3].astype(int)),
    "one.mat": lambda path: savemat(path, {"u": U[3], "v": V[3]}),
}


@pytest.mark.parametrize("name", SERIES | SINGLE)
def test_every_layout_decodes_to_the_same_field(tmp_path, name):
    (SERIES | SINGLE)[name](tmp_path / name)
    count, index = (5, 3) if name in SERIES else (1, 0)
    assert count_fields(tmp_path / name) == count
    np.testing.assert_array_equal(read_flow(tmp_path / name, index), FIELDS[3], strict=True)


def test_flo_is_middleburys_format_with_its_sentinel_for_unknown_vectors(tmp_path):
    write_flo(path := tmp_path / "a.flo", np.where(FIELDS[0] == 2, np.nan, FIELDS[0]))
    stored = np.fromfile(path, "<f4")
    assert (stored[0], *stored[1:3].view("<i4"), *stored[3:5]) == (202021.25, 4, 3, 0, 1)
    assert stored[5] > 1e9
    assert np.argwhere(np.isnan(read_flow(path))).tolist() == [[0, 1, 0], [0, 1, 1]]


def test_arrays_with_other_names_must_be_named(tmp_path):
    write_hdf5(path := tmp_path / "dns.h5", ux=U, uz=V)
    with pytest.raises(UraftError, match=r"dns\.h5: holds ux, uz; set data\.variables"):
        read_flow(path)
    np.testing.assert_array_equal(read_flow(path, 1, ("uz", "/ux")), FIELDS[1, ..., ::-1])


@pytest.mark.parametrize("array", [np.zeros((4, 4)), np.zeros((4, 4, 3)), np.zeros((2, 4, 2)), FIELDS * 1j])
def test_array_with_an_invalid_shape_or_dtype_is_rejected(tmp_path, array):
    np.save(tmp_path / "odd.npy", array)
    with pytest.raises(UraftError, match=r"odd\.npy: holds .*; expected real numbers of shape"):
        read_flow(tmp_path / "odd.npy")


@pytest.mark.parametrize("name", ["last.npy", "both.h5", "both.mat", "one.flo"])
def test_truncated_file_is_named(tmp_path, name):
    (SERIES | SINGLE)[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(UraftError, match=f"{name}: truncated"):
        read_flow(path)
