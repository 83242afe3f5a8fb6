"""Real old releases, in front of this environment's. Those below a floor give the error."""

import subprocess
import sys
import textwrap

import pytest
from support.processes import PRELUDE, run_python

SLOW = pytest.mark.whole_matrix
CASES = [
    (
        "polars==1.3.0",
        """
        import polars, pytest
        with pytest.raises(ImportError, match='but found 1.3.0; run pip install "polars>=1.4"'):
            tc.as_tensor(polars.Series([1, None]))
        """,
    ),
    pytest.param(
        "polars==1.4.0",
        """
        import polars, pytest
        with pytest.raises(ValueError, match="null"):
            tc.as_tensor(polars.Series([1, None]))
        """,
        marks=SLOW,
    ),
    pytest.param(
        "cupy-cuda13x==13.6.0 fastrlock",
        """
        import pytest
        with pytest.raises(ImportError, match='found 13.6.0; run pip install "cupy-cuda13x>=14.0"'):
            tc.cupy.stream()
        """,
        marks=SLOW,
    ),
    (
        "dask==2024.1.0 apache-tvm-ffi==0.1.0",
        """
        import dask.array, tvm_ffi
        from tensorconv_ext._libraries.lookup import library_of
        lazy = dask.array.ones(2).persist()
        tc.as_tensor(lazy).zero_()
        assert lazy.compute().tolist() == [1, 1]
        assert library_of(tvm_ffi.Tensor).current_stream
        """,
    ),
    pytest.param(
        "numpy==1.26.4 pandas==1.5.3 pytz six pyarrow==14.0.0 scipy==1.10.1 pint==0.23",
        """
        import pandas as pd, pint, pyarrow as pa, pytest, scipy.sparse
        units = pint.UnitRegistry()
        with pytest.raises(ValueError, match="mixed units"):
            tc.as_tensor([1.0 * units.km, 1.0 * units.m])
        frame = pd.DataFrame({"a": pd.Categorical([1]), "t": pd.to_datetime(["1970-01-02"])})
        assert [c.item() for c in tc.columns(frame, time_unit="h").values()] == [1, 24]
        with pytest.raises(ValueError, match="null"):
            tc.as_tensor(pa.chunked_array([[1], [None]]))
        assert tc.pad(pa.chunked_array([[[1]], [[2, 3]]]))[0].tolist() == [[1, 0], [2, 3]]
        assert tc.tree.as_tensor([pa.array([1]), "a"])[0].tolist() == [1]
        assert tc.as_tensor(scipy.sparse.csr_matrix([[1]])).layout == torch.sparse_csr
        """,
        marks=SLOW,
    ),
]


def named(value):
    return value.split()[0] if "\n" not in value else "use"


@pytest.mark.parametrize(("releases", "code"), CASES, ids=named)
def test_an_old_release_works_or_is_refused(tmp_path, releases, code):
    options = ["--quiet", "--no-deps", "--no-compile", "--target", tmp_path]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, *releases.split()], check=True
    )
    prelude = f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n{PRELUDE}"
    assert run_python(textwrap.dedent(code) + "\nprint('done')", prelude=prelude) == "done"
