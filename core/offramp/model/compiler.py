"""Numba's compiler, as rules use it: a table's rows are never counted from its end.

Rules mostly follow rows' numbers from table to table, and Numba's test of each for a minus sign took a tenth of the
simulator's time. So the row NOBODY is as wrong in a rule as one beyond the end, and as little checked. With
NUMBA_BOUNDSCHECK=1 and a cache folder of its own, both raise. Arrays of plain numbers are indexed as in Python.
"""

from typing import Any

from numba.core import codegen, compiler, compiler_machinery, ir, typed_passes, types


def _is_table(kind: Any) -> bool:
    return isinstance(kind, types.Array) and isinstance(kind.dtype, types.Record)


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _UnsignedIndices(compiler_machinery.FunctionPass):
    _name = "offramp_unsigned_indices"

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    def run_pass(self, state: Any) -> bool:
        for node, signature in list(state.calltypes.items()):
            is_indexing = isinstance(node, ir.SetItem) or getattr(node, "op", "") == "getitem"
            if is_indexing and _is_table(signature.args[0]) and signature.args[1] in types.signed_domain:
                array, _, *value = signature.args
                del state.calltypes[node]
                state.calltypes[node] = signature.replace(args=(array, types.uintp, *value))
        return True


class _RuleLibrary(codegen.JITCodeLibrary):
    """Optimises a rule, but makes no machine code of it. Only the copies that kernels take in ever run."""

    def _finalize_final_module(self) -> None:
        """Give the engine only the variables for environments, which Numba fills as soon as this returns."""
        llvm: Any = codegen.ll  # type: ignore[attr-defined]
        names = [one.name for one in self._final_module.global_variables if one.linkage == llvm.Linkage.common]
        variables = llvm.parse_assembly("".join(f'@"{name}" = common global ptr null\n' for name in names))
        self._codegen._add_module(variables)
        self._codegen._engine.finalize_object()
        self._finalized = True


class KernelCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_UnsignedIndices, typed_passes.NopythonRewrites)
        passes.finalize()
        return [passes]


class RuleCompiler(KernelCompiler):
    def define_pipelines(self) -> list[Any]:
        name = self.state.func_id.func_qualname
        self.state.library = _RuleLibrary(self.state.targetctx.codegen(), name)  # type: ignore[no-untyped-call]
        return super().define_pipelines()
