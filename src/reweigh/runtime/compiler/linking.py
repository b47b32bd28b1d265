"""Optimising and assembling a kernel once, together with all that it calls.

At every level of a chain of calls, Numba would optimise and assemble all the code below it again.
"""

from copy import copy
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary


class IRLibrary(JITCodeLibrary):
    """A function that becomes machine code only within the kernels that call it."""

    def __init__(self, codegen: Any, name: str, attributes: tuple[str, ...]) -> None:
        super().__init__(copy(codegen), name)
        self.codegen.set_env = lambda *_: None  # Numba would look for it in machine code
        self.attributes = attributes

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            for attribute in () if function.is_declaration else self.attributes:
                function.attributes.add(attribute)
        self._final_module = llvm.parse_assembly(str(module))

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class LinkedLibrary(JITCodeLibrary):
    """The machine code of a function, with one private copy of each function that it calls."""

    _linking_libraries: list[Any]

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.enable_object_caching()

    @classmethod
    def of(cls, callee: IRLibrary, codegen: Any) -> "LinkedLibrary":
        """Make machine code of a callee."""
        linked = cls(codegen, callee.name)
        linked._final_module.link_in(callee._final_module, preserve=True)
        linked._linking_libraries += callee._linking_libraries
        linked.finalize()
        return linked

    def add_ir_module(self, module: Any) -> None:
        self._final_module.link_in(llvm.parse_assembly(str(module)))

    def finalize(self) -> None:
        self.public = {symbol.name for symbol in self._definitions()}
        needed, self._linking_libraries = list(dict.fromkeys(self._linking_libraries)), []
        for library in needed:  # which grows as each callee adds its own
            if isinstance(library, IRLibrary):
                self._final_module.link_in(library._final_module, preserve=True)
                callees = dict.fromkeys(library._linking_libraries)
                needed += [callee for callee in callees if callee not in needed]
            else:
                self._linking_libraries.append(library)
        super().finalize()
        if self.has_dynamic_globals:
            raise TypeError("A kernel holds an address or a large array, which cannot be cached.")

    def _optimize_final_module(self) -> None:
        for symbol in self._definitions():
            if symbol.name not in self.public:
                symbol.linkage = "internal"
        # Numba's earlier passes serve only to prune reference counting, and kernels have none.
        passes, builder = self.codegen._module_pass_manager()
        passes.run(self._final_module, builder)

    def _definitions(self) -> list[Any]:
        symbols = *self._final_module.functions, *self._final_module.global_variables
        return [symbol for symbol in symbols if not symbol.is_declaration]
