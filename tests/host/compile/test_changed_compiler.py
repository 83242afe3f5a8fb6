"""A change in Dynamo costs a graph break or one warning, and never an error or a wrong result."""

import json

import pytest
import torch
from support.changed_torch import differences_from_eager
from support.processes import run_python

D = "torch._dynamo"
TRACER = f"{D}.symbolic_convert:InstructionTranslatorBase"
CHANGES = {
    "frames": [
        (f"{D}.trace_rules:add", "removed"),
        (f"{D}.trace_rules:add", "broken"),
        ("torch._C._dynamo.eval_frame:set_code_exec_strategy", "broken"),
        ("torch._C._dynamo.eval_frame:_FrameAction", "renamed"),
        ("torch._C._dynamo.eval_frame:_FrameExecStrategy", "renamed"),
        (f"{D}.exc:SkipFrame", "renamed"),
        (f"{D}.exc:SkipFrame", "broken"),
    ],
    "the tracer": [
        (f"{D}.symbolic_convert:InstructionTranslator", "renamed"),
        *(
            (f"{TRACER}.{name}", "renamed")
            for name in ("output", "symbolic_locals", "parent", "f_code", "f_globals", "f_locals")
        ),
    ],
    "the graph": [
        (f"{D}.output_graph:OutputGraph.current_tx", "renamed"),
        (f"{D}.output_graph:OutputGraph.root_tracer", "renamed"),
        (f"{D}.output_graph:OutputGraph.current_tracer", "renamed"),
        (f"{D}.output_graph:SubgraphTracer.source_target", "renamed"),
        (f"{D}.variables.builder:GraphArg.fake_tensor", "renamed"),
        (f"{D}.variables.builder:GraphArg.example", "renamed"),
        ("torch._C:_is_alias_of", "broken"),
    ],
    "guards": [
        (f"{D}.guards:install_guard", "broken"),
        (f"{D}.guards:GuardBuilder", "renamed"),
        (f"{D}.guards:_get_closure_vars", "renamed"),
        (f"{D}.source:AttrSource", "broken"),
        (f"{D}.source:GetItemSource", "renamed"),
        (f"{D}.source:NumpyTensorSource", "renamed"),
        ("torch._guards:Source.make_guard", "broken"),
    ],
    "variables": [
        (f"{D}.variables:LazyVariableTracker", "renamed"),
        (f"{D}.variables:BaseListVariable", "renamed"),
        (f"{D}.variables:ConstDictVariable", "broken"),
        (f"{D}.variables:NumpyNdarrayVariable", "renamed"),
        (f"{D}.variables:LazyVariableTracker.peek_value", "broken"),
        (f"{D}.variables:LazyVariableTracker.is_realized", "broken"),
        (f"{D}.variables:TensorVariable.as_proxy", "renamed"),
    ],
}


def results_of(cases):
    code = f"""
        import torch._dynamo
        from support import changed_torch
        torch.compile(lambda x: x + 1, backend="eager")(torch.ones(1))  # warms up all forks
        changed_torch.report({cases!r}, changed_torch.differences_from_eager)
    """
    return json.loads(run_python(code, prelude=""))


@pytest.mark.parametrize("group", CHANGES)
def test_a_changed_name_costs_one_warning(group):
    for case, result in zip(CHANGES[group], results_of(CHANGES[group]), strict=True):
        assert "crash" not in result, (case, result)
        assert result["used"] and result["outcome"] == [], (case, result)
        assert len(result["warnings"]) == 1, (case, result)


@pytest.mark.filterwarnings("error:tensorconv_ext", "ignore:.*not writable")
@pytest.mark.parametrize("nested", [False, True])
def test_nothing_warns_on_this_torch_even_if_it_resumes_inside_of_calls(nested):
    with torch._dynamo.config.patch(nested_graph_breaks=nested):
        assert differences_from_eager() == []
