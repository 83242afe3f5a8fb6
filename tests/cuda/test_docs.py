import pytest
from support.docstrings import DOCUMENTED, needs_cuda
from support.processes import run_python
from support.samples import samples

# Numba takes torch's allocator only at its start, so that example comes first.
ON_CUDA = sorted(filter(needs_cuda, DOCUMENTED), key="numba.use_torch_allocator".__ne__)


def run_to_its_end(code):
    output = run_python(f"exec({code!r})\nprint('done')")
    assert output.endswith("done"), output


@pytest.mark.parametrize("code", samples(cuda=True))
def test_the_samples_of_a_page_run(code):
    run_to_its_end(code)


def test_the_examples_of_help_give_what_they_show():
    check = "from support.docstrings import check_example\n"
    run_to_its_end(check + "\n".join(f"check_example(tc.{name})" for name in ON_CUDA))
