import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from uraft_jax.errors import UraftError
from uraft_jax.io.torch_checkpoint import read_tensors

FILES = [Path(__file__).parent / "checkpoints" / name for name in ("archive.pt", "old.pt")]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_files_written_by_pytorch_are_read(path):
    whole = np.arange(24.0).reshape(2, 3, 4)
    expected = {"whole": whole, "view": whole[1, :, 1:].T, "half": whole[0, 0], "count": 7}
    actual = {name: values.astype(float).tolist() for name, values in read_tensors(path).items()}
    assert actual == {f"state.{name}": np.asarray(values).tolist() for name, values in expected.items()}


def test_function_that_the_file_names_is_not_called(tmp_path):
    marker = tmp_path / "marker"

    class Touch:
        def __reduce__(self):
            return open, (str(marker), "w")

    with zipfile.ZipFile(tmp_path / "a.ckpt", "w") as archive:
        archive.writestr("a/data.pkl", pickle.dumps({"extra": Touch()}))
    assert read_tensors(tmp_path / "a.ckpt") == {}
    assert not marker.exists()


@pytest.mark.parametrize("content", [b"", b"epoch,loss\n", *(path.read_bytes()[:-9] for path in FILES)], ids=len)
def test_truncated_file_or_other_format_is_rejected(tmp_path, content):
    (tmp_path / "a.ckpt").write_bytes(content)
    with pytest.raises(UraftError, match=r"a\.ckpt: truncated, or not a PyTorch checkpoint"):
        read_tensors(tmp_path / "a.ckpt")
