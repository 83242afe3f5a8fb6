from support.processes import ROOT, run_python


def test_the_c_extension_takes_any_array_and_passes_errors_on():
    code = f"""
        import runpy
        names = runpy.run_path("{ROOT}/examples/c_extension.py", run_name="__main__")
        try:
            names["any_array"].total([[1], []])
        except ValueError as error:
            print(error)
    """
    output = run_python(code)
    assert output.count("sums to 10") == 7 and "ragged" in output
