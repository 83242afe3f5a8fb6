"""A private name that torch or CPython drops fails only the calls that need it, and by name."""

import json

from support.processes import run_python

NAMES = """
    torch._subclasses.fake_tensor:is_fake torch.utils._pytree:SUPPORTED_NODES abc:_get_dump
    torch:TypedStorage._untyped_storage torch:Tensor._coalesced_ torch:Tensor._version
    torch._C:DisableTorchFunction torch._C:_has_storage torch._C:_storage_id
    torch._C:_is_fwd_grad_enabled torch.autograd.forward_ad:_set_fwd_grad_enabled
    torch._C:_jit_get_schemas_for_operator torch._ops:OpOverloadPacket torch._ops:OpOverload
    torch._ops:OpOverloadPacket._qualified_op_name torch._ops:OpOverload._schema
""".split()


def test_each_call_gives_the_usual_result_or_an_error_with_the_name():
    cases = [(path, "renamed") for path in ("torch:a_name_that_nobody_uses", *NAMES)]
    code = f"""
        import torch
        from support import changed_torch
        changed_torch.report({cases!r}, changed_torch.plain_outcomes)
    """
    usual, *results = json.loads(run_python(code, prelude=""))
    assert not any("AttributeError" in outcome for outcome in usual["outcome"].values()), usual
    for path, result in zip(NAMES, results, strict=True):
        assert "crash" not in result and result["used"], (path, result)
        name = path.replace(":", ".").rpartition(".")[2]
        changed = [new for key, new in result["outcome"].items() if new != usual["outcome"][key]]
        assert changed and all(name in new for new in changed), (path, changed)
        assert result["outcome"]["a list"] == "tensor([1])"
