import astropy.table
import astropy.units
import numpy as np
import pint
import pytest
import xarray

import tensorconv_ext as tc

PINT = pint.UnitRegistry()


@pytest.fixture(params=[astropy.units, PINT], ids=["astropy", "pint"])
def u(request):
    return request.param


MIXES = {
    "numbers": lambda u: [1 * u.km, 1 * u.m],
    "arrays": lambda u: [np.ones(2) * u.km, np.ones(2) * u.m],
    "deep": lambda u: [[1.0 * u.km, 2.0 * u.km], np.ones(2) * u.s],
    "plain first": lambda u: [1.0, 2.0, 1.0 * u.km],
    "plain last": lambda u: [1.0 * u.km, 2.0 * u.km, 3.0],
    "plain array": lambda u: [np.ones(2) * u.km, np.ones(2) * u.km, np.ones(2)],
    "range": lambda u: [range(2), np.ones(2) * u.km],
    "generator": lambda u: (n * unit for n, unit in enumerate([u.km, u.m])),
    "inner generator": lambda u: [(n * unit for n, unit in enumerate([u.km, u.m]))],
    "scaled": lambda u: [1 * (u.km / u.m), 1.0],
}


@pytest.mark.parametrize("mix", MIXES)
def test_mixed_units_are_refused_by_name(u, mix):
    for convert in (tc.as_tensor, tc.stack):
        with pytest.raises(ValueError, match=r"mixed units: data\[.*(km|kilometer)"):
            convert(MIXES[mix](u))


def test_one_unit_gives_the_magnitudes(u):
    assert tc.as_tensor(np.arange(2.0) * u.km).tolist() == [0, 1]
    assert tc.as_tensor([1.0 * u.km, 2.0 * u.km]).tolist() == [1, 2]
    assert tc.as_tensor([1.0 * (u.m / u.m), 2.0]).tolist() == [1, 2]


def test_a_unit_is_seen_in_a_column_and_through_xarray():
    columns = [astropy.table.Column([1.0], unit=unit) for unit in ("km", "m")]
    wrapped = [xarray.DataArray(np.ones(1) * unit) for unit in (PINT.km, PINT.m)]
    for data in (columns, wrapped):
        with pytest.raises(ValueError, match="mixed units"):
            tc.stack(data)


def test_a_masked_magnitude_keeps_its_mask():
    with pytest.raises(ValueError, match="mask"):
        tc.as_tensor(PINT.Quantity(np.ma.array([1.0, 2], mask=[0, 1]), "m"))


RAGGED_MIXES = {
    "arrays": lambda u: [np.ones(2) * u.km, np.ones(1) * u.m],
    "lists": lambda u: [[1.0 * u.km, 2.0 * u.km], [1.0 * u.m]],
    "plain list": lambda u: [np.ones(2) * u.km, [1.0]],
    "plain array": lambda u: [np.ones(1), [1.0 * u.km, 2.0 * u.km]],
}


@pytest.mark.parametrize("mix", RAGGED_MIXES)
def test_rows_in_mixed_units_are_not_padded(u, mix):
    rows = RAGGED_MIXES[mix](u)
    for convert in (tc.pad, lambda r: tc.pad(iter(r))):
        with pytest.raises(ValueError, match=r"mixed units: items\[1\]"):
            convert(rows)
    with pytest.raises(ValueError, match="mixed units"):
        tc.collate(RAGGED_MIXES["arrays"](u), pad=0)


def test_rows_in_one_unit_are_padded(u):
    assert tc.pad([[], np.ones(2) * u.km, [2.0 * u.km]])[0].tolist() == [[0, 0], [1, 1], [2, 0]]


def test_images_in_mixed_units_are_refused(u):
    with pytest.raises(ValueError, match=r"mixed units: image\[1\]"):
        tc.image_to_tensor([np.ones((2, 2)) * u.km, np.ones((2, 2)) * u.m])
