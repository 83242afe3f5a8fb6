import pytest
from support.processes import run_python
from support.samples import samples


@pytest.mark.parametrize("code", samples(cuda=True))
def test_the_samples_of_a_page_run(code):
    assert run_python(code + "\nprint('done')").endswith("done")
