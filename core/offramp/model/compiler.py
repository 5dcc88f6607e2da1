"""Numba's compiler, as rules use it: a table's rows are never counted from its end.

Rules mostly follow rows' numbers from table to table, and Numba's test of each for a minus sign took a tenth of the
simulator's time. So the row NOBODY is as wrong in a rule as one beyond the end, and as little checked. With
NUMBA_BOUNDSCHECK=1 and a cache folder of its own, both raise. Arrays of plain numbers are indexed as in Python.
"""

from typing import Any

from numba.core import compiler, compiler_machinery, errors, ir, typed_passes, types
from numba.core.typing import templates

from offramp.model.bundle_types import BundleType
from offramp.model.libraries import ApartLibrary, KernelLibrary, RuleLibrary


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


class KernelCompiler(compiler.CompilerBase):
    library_class: Any = KernelLibrary

    def define_pipelines(self) -> list[Any]:
        self.state.library = self.library_class(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_UnsignedIndices, typed_passes.NopythonRewrites)
        passes.finalize()
        return [passes]


class _PastedCompiler(KernelCompiler):
    library_class = RuleLibrary


class _RuleCompiler(_PastedCompiler):
    def compile_extra(self, function: Any) -> Any:
        result = super().compile_extra(function)  # type: ignore[no-untyped-call]
        if isinstance(result.signature.return_type, BundleType):
            raise errors.NumbaTypeError(f"{function.__name__} returns a bundle, so it must be a `rule_returning_rows`")
        return result


class _ApartCompiler(_RuleCompiler):
    library_class = ApartLibrary


_COMPILERS = {"inlined": _RuleCompiler, "apart": _ApartCompiler, "pasted": _PastedCompiler}


def _widened(kind: Any) -> Any:
    return types.int64 if kind in types.signed_domain else kind


def register_rule(function: Any, version: Any, placing: str, options: dict[str, Any]) -> None:
    """Let compiled code call the function, as the `version` that its arguments' types give.

    LLVM gets it `inlined` or keeps it `apart`, or Numba has it `pasted` into its callers before that.
    """
    options = options | {"no_cpython_wrapper": True, "pipeline_class": _COMPILERS[placing]}
    inline = "always" if placing == "pasted" else "never"
    template: Any = templates.make_overload_template(function, version, options, False, inline)

    class Widening(template):  # type: ignore[misc]
        """Compiles it once, and not for each width of a table's whole numbers."""

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return super().generic(tuple(map(_widened, arguments)), keywords)

    templates.infer_global(function, types.Function(Widening))
