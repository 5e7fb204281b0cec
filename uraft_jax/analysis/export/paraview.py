"""ParaView's XML files: a .vti image for each field, and the .pvd collection that makes them a time series."""

import sys
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import xarray as xr

from uraft_jax.analysis.field import get_grid_spacing, get_map_names
from uraft_jax.schema import get_components

_VTK_TYPES = {"f": "Float", "i": "Int", "u": "UInt", "b": "UInt"}
_FILE_ATTRIBUTES = {"type": "ImageData", "version": "1.0", "header_type": "UInt64"}


def write_vti(field: xr.Dataset, path: Path) -> None:
    """Write a (y, x) field as one array of three-component vectors, and a scalar array for each other map.

    The XML ends with the raw bytes of the arrays, each preceded by its length.
    """
    field = field.sortby("y")  # VTK's spacings are positive
    arrays = {name: np.atleast_3d(field[name].data) for name in get_map_names(field)}
    components = [arrays.pop(name) for name in get_components(field)]
    components += [np.zeros_like(components[0])] * (3 - len(components))
    arrays = {field.quantity: np.dstack(components), **arrays}
    blocks = [np.uint64(array.nbytes).tobytes() + array.tobytes() for array in arrays.values()]

    root = ElementTree.Element("VTKFile", _FILE_ATTRIBUTES, byte_order=f"{sys.byteorder.title()}Endian")
    extent = f"0 {field.sizes['x'] - 1} 0 {field.sizes['y'] - 1} 0 0"
    origin = f"{field.x.data[0]} {field.y.data[0]} 0"
    spacing = " ".join(str(get_grid_spacing(field, axis)) for axis in "xyx")
    image = ElementTree.SubElement(root, "ImageData", WholeExtent=extent, Origin=origin, Spacing=spacing)
    piece = ElementTree.SubElement(image, "Piece", Extent=extent)
    points = ElementTree.SubElement(piece, "PointData", Vectors=field.quantity)
    for index, (name, array) in enumerate(arrays.items()):
        vtk_type, offset = f"{_VTK_TYPES[array.dtype.kind]}{8 * array.itemsize}", sum(map(len, blocks[:index]))
        attributes = {"type": vtk_type, "NumberOfComponents": str(array.shape[2])}
        ElementTree.SubElement(points, "DataArray", attributes, Name=name, format="appended", offset=str(offset))
    ElementTree.SubElement(root, "AppendedData", encoding="raw").text = "_"
    head, closing_tag, tail = ElementTree.tostring(root).rpartition(b"</AppendedData>")
    with path.open("wb") as file:
        file.writelines([head, *blocks, closing_tag, tail])


def write_pvd(image_paths: Sequence[Path], times: Sequence[float], path: Path) -> None:
    """Write the collection that lists the .vti files in the same directory with their times."""
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for image_path, time in zip(image_paths, times, strict=True):
        ElementTree.SubElement(collection, "DataSet", timestep=repr(float(time)), file=image_path.name)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
