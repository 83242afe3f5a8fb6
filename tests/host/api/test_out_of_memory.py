"""Running out of host memory is a MemoryError, whichever allocation it is that fails."""

import json

import pytest
from support.processes import run_python

import tensorconv_ext as tc

pytestmark = pytest.mark.resident_memory

# The inputs take no memory, or exist before the cap. Each result needs more than the cap leaves.
SETUP = """
import json, resource
import jax, numba, pandas, pyarrow, scipy.sparse, tvm
from PIL import Image
from support.arrays import Tagged, read_only
from support.memory import resident

torch.set_num_threads(1)
N = 1 << 26
array = np.zeros(N, np.float32)
tensor = torch.from_numpy(array)
spread = torch.ones(1).expand(N)
leaf = torch.ones(1, requires_grad=True).expand(N)
indices = np.zeros(N, np.int32)
matrix = scipy.sparse.coo_array((array, (indices, indices)), (1, 1))
frame = pandas.DataFrame({"a": array, "b": array}, copy=False)
table = pyarrow.table({"a": pyarrow.chunked_array([array, array])})
ones = np.ones(1, np.float32)
tc.to_jax(torch.ones(1)), tc.to_tvm(ones), tc.as_tensor(frame[:1]), tc.as_tensor(table[:1])
tc.as_tensor(scipy.sparse.eye_array(2))

class Registered:
    pass
tc.register_tensor_conversion_function(Registered, lambda value: spread)

compiled = numba.njit(lambda x: None)

def lend(t):
    with tc.lend(t):
        pass

resource.setrlimit(resource.RLIMIT_AS, (resident("VmSize") + (100 << 20), resource.RLIM_INFINITY))
def outcome(call):
    try:
        eval(call)
    except Exception as error:
        return "MemoryError" if isinstance(error, MemoryError) else repr(error)
"""
CALLS = [
    "tc.tensor(array)",
    "tc.tensor(tensor)",
    "tc.tensor(Registered())",
    "tc.as_tensor(tensor, torch.float64)",
    "tc.as_tensor(array, stride=(2,))",
    "tc.as_tensor(range(N))",
    "tc.as_tensor(iter([array, array]))",
    "tc.as_tensor([leaf, leaf])",
    "tc.as_tensor(read_only(array)).add_(1)",
    "tc.as_tensor(matrix)",
    "tc.as_tensor(frame)",
    "tc.as_tensor(table)",
    "tc.asarray(tensor, copy=True)",
    "tc.index_tensor(tensor)",
    "tc.stack([tensor, tensor], 1)",
    "tc.stack([leaf, array])",
    "tc.stack([tensor.as_subclass(Tagged)] * 2)",
    "tc.from_dlpack(tensor, copy=True)",
    "tc.pad([array, ones])",
    "tc.pad([leaf, ones])",
    "tc.pad(tensor[None], multiple_of=7)",
    "tc.collate([tensor, tensor])",
    "tc.collate([leaf, leaf])",
    "tc.collate([tensor.as_subclass(Tagged)] * 2)",
    "tc.collate([{'a': tensor}, {'a': ones}], pad=0)",
    "tc.columns(table)",
    "tc.tree.as_tensor([tensor], float_dtype=torch.float64)",
    "tc.tree.to_numpy([tensor.view(torch.complex64).conj()], force=True)",
    "tc.image_to_tensor(tensor.view(2, -1))",
    "tc.image_to_tensor([tensor.view(2, -1)] * 2)",
    "tc.to_image(spread.view(2, -1))",
    "tc.to_image(tensor.view(4, 2, -1))",
    "tc.to_numpy(tensor.view(torch.complex64).conj(), force=True)",
    "tc.export(spread).tobytes()",
    "tc.export(spread).__dlpack__(copy=True)",
    "tc.to_jax(spread)",
    "tc.to_jax(tensor.view(torch.int64))",
    "tc.to_jax(tensor.view(torch.float64))",
    "tc.to_jax(tensor[1:])",
    "tc.to_tvm(spread)",
    "tc.numba.wrap(compiled, writes=())(spread)",
    "tc.collate([{'a': np.arange(2), 'b': 'text', 'c': leaf}] * 2, pad={'a': 0})",
    "tc.tree.as_tensor({'a': matrix})",
    "lend(tensor[::2])",
    "tc.tvm.wrap(lambda x: None, writes=())(spread)",
    "tc.tvm.wrap(lambda x: None)(spread)",
    "tc.sparse_coo_tensor(indices[None], array, (1,))",
    "tc.sparse_coo_tensor(torch.zeros(1, 1, dtype=int).expand(1, 4 * N), spread[:1].expand(4 * N))",
    "tc.sparse_csr_tensor([0, N], indices, array, (1, 1))",
    "tc.validate_sparse_csr_args([0, N], indices, array, (1, 1))",
    "tc.legacy.Tensor(N)",
    "tc.legacy.new(tensor, N)",
    "tc.legacy.Tensor(array[::-1])",
]


@pytest.fixture(scope="module")
def outcomes():
    code = SETUP + f"print(json.dumps({{call: outcome(call) for call in {CALLS!r}}}))"
    return json.loads(run_python(code))


def test_every_path_raises_memory_error(outcomes):
    assert {call: got for call, got in outcomes.items() if got != "MemoryError"} == {}


def test_other_runtime_errors_pass_unchanged():
    error = RuntimeError("no memory of it")

    def fail(self):
        raise error

    with pytest.raises(RuntimeError) as caught:
        tc.as_tensor(type("Failing", (), {"__array__": fail})())
    assert caught.value is error
