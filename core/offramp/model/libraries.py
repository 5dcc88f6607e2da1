"""How LLVM gets a kernel and its rules: all at once.

Numba would optimise each rule with all that it calls, and so the innermost ones again at every level above them.
"""

from typing import Any

from numba.core import codegen

llvm: Any = codegen.ll  # type: ignore[attr-defined]


def _defined(module: Any) -> list[Any]:
    return [function for function in module.functions if not function.is_declaration]


class _Library(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Only give the module what linking needs."""
        module.data_layout = self._codegen._data_layout


class RuleLibrary(_Library):
    """A rule's own code, without what it calls. Only the copies that kernels take in ever run."""

    def finalize(self) -> None:
        """Give the engine only the variables for environments, which Numba fills as soon as this returns."""
        names = [one.name for one in self._final_module.global_variables if one.linkage == llvm.Linkage.common]
        variables = llvm.parse_assembly("".join(f'@"{name}" = common global ptr null\n' for name in names))
        self._codegen._add_module(variables)
        self._codegen._engine.finalize_object()
        self._finalized = True


class ApartLibrary(RuleLibrary):
    """A rule that is never inlined."""

    def finalize(self) -> None:
        for function in _defined(self._final_module):
            function.add_function_attribute("noinline")
        super().finalize()


class KernelLibrary(_Library):
    """Takes in all the rules that a kernel reaches, and inlines them."""

    def finalize(self) -> None:
        module = self._final_module
        own = {function.name for function in _defined(module)}
        self._link_all()
        for function in _defined(module):
            if function.name in own:
                function.add_function_attribute("noinline")
            else:
                function.linkage = llvm.Linkage.internal

        # To inline the rules before they have been simplified would take ten times as long.
        self._optimize(level=1)
        for function in _defined(module):
            if b"noinline" not in b" ".join(function.attributes):
                function.add_function_attribute("alwaysinline")
        self._optimize(level=3)
        self._finalize_final_module()  # type: ignore[no-untyped-call]

    def _link_all(self) -> None:
        pending = list(self._linking_libraries)
        linked = set()
        while pending:
            library = pending.pop()
            if library in linked:
                continue
            linked.add(library)
            self._reload_init.update(library._reload_init)
            if isinstance(library, RuleLibrary):
                self._final_module.link_in(library._final_module, preserve=True)
                pending += library._linking_libraries
            else:
                self._final_module.link_in(library._get_module_for_linking(), preserve=True)

    def _optimize(self, level: int) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=level)
        options.loop_vectorization = level > 1
        options.slp_vectorization = False
        options.loop_unrolling = level > 1
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)
