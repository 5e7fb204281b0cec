from contextlib import suppress

import numpy as np

from uraft_jax.pipeline.labels import label_field


def test_changing_one_fields_labels_does_not_change_the_next():
    arrays = np.zeros((4, 3, 5))
    first = label_field(*arrays)
    first.attrs["y_axis"] = first.u.attrs["units"] = first.x.attrs["units"] = "changed"
    first["flags"].flag_masks[:] = 0
    with suppress(ValueError):
        first.x.data[:] = 9
    second = label_field(*arrays)
    assert (second.y_axis, second.u.units, second.x.units) == ("down", "px", "px")
    assert second["flags"].flag_masks.all()
    assert second.x.data.tolist() == [0, 1, 2, 3, 4]
    assert np.shares_memory(second.u.data, arrays)
