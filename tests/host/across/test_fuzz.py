import pytest
from support import fuzz


@pytest.mark.parametrize("target", fuzz.TARGETS, ids=lambda target: target.__name__)
def test_each_input_gives_numpys_values_or_a_clean_error(target):
    # Both outcomes have to be common, or the fuzzer tests little.
    assert 200 < fuzz.run(target, 4000) < 3900
