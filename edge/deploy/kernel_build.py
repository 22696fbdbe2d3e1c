"""Turns what Numba has compiled into a shared library that runs without it.

It takes the very LLVM code of the JIT, so there is one source and one set of compiler options. `numba.pycc`
would compile it all again, could not build for another machine, and is due to be withdrawn.
"""

import os
import platform
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from edge.control import built
from edge.control.compiled import jit_flow, jit_step

_METH_O = 8
# The builtin that Python calls: it passes on the address of a parcel's words, by Numba's convention.
_BUILTIN = """
@name = private constant [{name_bytes} x i8] c"{name}\\00"
@failure = private constant [20 x i8] c"the checker failed.\\00"
@{symbol} = global {{ ptr, ptr, i32, ptr }} {{ ptr @name, ptr @call, i32 {flags}, ptr null }}
@_Py_NoneStruct = external global i8
@PyExc_RuntimeError = external global ptr
declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PyBytes_AsString(ptr)
declare void @PyErr_SetString(ptr, ptr)
declare void @Py_IncRef(ptr)
declare i32 @"{entry}"(ptr, ptr, ptr)

define private ptr @call(ptr %self, ptr %parcel) {{
  %result = alloca ptr
  %error = alloca ptr
  %bytes = call ptr @PyTuple_GetItem(ptr %parcel, i64 0)
  %words = call ptr @PyBytes_AsString(ptr %bytes)
  %status = call i32 @"{entry}"(ptr %result, ptr %error, ptr %words)
  switch i32 %status, label %failed [ i32 0, label %returned   i32 -2, label %returned ]
returned:
  call void @Py_IncRef(ptr @_Py_NoneStruct)
  ret ptr @_Py_NoneStruct
failed:
  %kind = load ptr, ptr @PyExc_RuntimeError
  call void @PyErr_SetString(ptr %kind, ptr @failure)
  ret ptr null
}}
"""


class BuildError(Exception):
    pass


class _Target(NamedTuple):
    machine: str
    cpu: str


_TARGETS = {
    "aarch64": _Target("aarch64", "generic"),
    "x86_64": _Target("x86_64", "x86-64"),
    "x86_64_v3": _Target("x86_64", "x86-64-v3"),
}


def linker_for(processor: str) -> str:
    if processor not in _TARGETS:
        raise BuildError(f"There is no build for a {processor}; the daemon will use Numba.")
    machine = _TARGETS[processor].machine
    return os.environ.get("LD") or ("ld" if machine == platform.machine() else f"{machine}-linux-gnu-ld")


def build(with_network: bool, processor: str, folder: Path) -> Path:
    """Replaces any older build of its kind. A daemon that has loaded that one is not disturbed."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        code, library = Path(scratch, "step.o"), Path(scratch, "step.so")
        code.write_bytes(_object_code(with_network, _TARGETS[processor]))
        command = [linker_for(processor), "-shared", "-z", "noexecstack", "-z", "now", "-o"]
        linked = subprocess.run([*command, library, code], capture_output=True, text=True, check=False)
        if linked.returncode:
            raise BuildError(f"The linker failed: {linked.stderr.strip()}")
        path = library.replace(folder / built.name_of(with_network, processor, library.read_bytes()))
    for older in set(folder.glob(f"{built.kind_of(with_network, processor)}*.so")) - {path}:
        older.unlink()
    return path


def _object_code(with_network: bool, target: _Target) -> bytes:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(f"{target.machine}-unknown-linux-gnu").create_target_machine(
        cpu=target.cpu, opt=3, reloc="pic", codemodel="small"
    )
    entries: dict[built.Entry, Any] = {"step": jit_step(with_network)}
    if with_network:
        entries["flow"] = jit_flow()
    module, *others = (_with_builtin(name, compiled, machine) for name, compiled in entries.items())
    for other in others:
        module.link_in(other)
    pruning = llvm.create_new_module_pass_manager()
    pruning.add_global_dead_code_eliminate_pass()  # Numba's own wrappers go, and with them all need of it
    pruning.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return bytes(machine.emit_object(module))


def _with_builtin(name: built.Entry, compiled: Any, machine: Any) -> Any:
    """A module that exports only that, so that no name in it can clash with another's."""
    module = compiled.library._get_module_for_linking().clone()  # the one form that Numba's cache keeps too
    symbol, entry = built.symbol_of(name), compiled.fndesc.llvm_func_name
    builtin = llvm.parse_assembly(
        _BUILTIN.format(name=name, name_bytes=len(name) + 1, symbol=symbol, flags=_METH_O, entry=entry)
    )
    for each in (module, builtin):
        each.triple, each.data_layout = machine.triple, str(machine.target_data)
    module.link_in(builtin)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    return module
