import pytest
from support.processes import run_python


@pytest.mark.parametrize("first", ["torch._dynamo", "tensorconv_ext"])
def test_compile_works_in_either_order_of_import(first):
    code = f"""
        import {first}, torch, tensorconv_ext as tc
        program = torch.compile(lambda x: tc.tensor([1]) + x, fullgraph=True, backend="eager")
        print(program(torch.ones(1)).item())
    """
    assert run_python(code, prelude="") == "2.0"


def test_a_failure_in_the_hook_warns_and_leaves_torchs_optimizers_working():
    code = """
        import warnings
        def broken(*args, **kwargs):
            raise KeyError("a new torch")
        torch.compiler.substitute_in_graph = broken
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            weight = torch.ones(1, requires_grad=True)
            weight.sum().backward()
            torch.optim.SGD([weight], lr=1).step()
        print(weight.item(), sum("a new torch" in str(w.message) for w in caught))
    """
    assert run_python(code) == "0.0 1"


def test_the_finder_removes_itself_and_a_second_import_works():
    code = """
        import importlib, sys
        def finders():
            return sum("tensorconv_ext" in type(f).__module__ for f in sys.meta_path)
        def import_anew():
            for name in [name for name in sys.modules if name.startswith("tensorconv_ext")]:
                del sys.modules[name]
            return importlib.import_module("tensorconv_ext")
        tc = importlib.reload(import_anew())
        assert finders() == 1
        import torch._dynamo
        assert finders() == 0
        for again in (lambda: tc, lambda: importlib.reload(tc), import_anew):
            tc = again()
            torch.compiler.reset()
            program = torch.compile(lambda x: tc.tensor([1]) + x, fullgraph=True, backend="eager")
            print(program(torch.ones(1)).item(), isinstance(tc.explain(1), tc.Plan), finders())
    """
    assert run_python(code, PYTHONWARNINGS="error::RuntimeWarning") == "\n".join(["2.0 True 0"] * 3)
