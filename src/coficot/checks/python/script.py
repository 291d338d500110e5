"""Builds the sandbox, or runs a request in a new instance of it."""

import faulthandler
import pickle
import sys
import tempfile
from pathlib import Path

import wasmtime
from wasmtime import component

MOST_MEMORY = 1 << 28


def build(engine: wasmtime.Engine, file: str) -> None:
    from componentize_py import componentize

    guest = Path(__file__).with_name("guest")
    with tempfile.TemporaryDirectory() as folder:
        # A copy, since it writes bytecode beside the source.
        Path(folder, "interpreter.py").write_bytes((guest / "interpreter.py").read_bytes())
        componentize(
            wit_path=[guest / "sandbox.wit"],
            worlds=["sandbox"],
            features=[],
            all_features=False,
            world_module=None,
            python_path=[folder],
            module_worlds=[],
            app_name="interpreter",
            output_path=(wasm := Path(folder, "sandbox.wasm")),
            stub_wasi=False,
            import_interface_names=[],
            export_interface_names=[],
            full_names=False,
            intersect_world=None,
        )
        Path(file).write_bytes(component.Component.from_file(engine, wasm).serialize())


def run(engine: wasmtime.Engine, file: str, modules: str, request: str) -> str:
    linker, store = component.Linker(engine), wasmtime.Store(engine)
    linker.add_wasip2()
    # It grants a clock and random numbers, and no file, socket, variable or output.
    store.set_wasi(wasmtime.WasiConfig())
    store.set_limits(memory_size=MOST_MEMORY)
    instance = linker.instantiate(store, component.Component.deserialize_file(engine, file))
    function = instance.get_func(store, "run")
    assert function
    return str(function(store, modules, request))


def main() -> None:
    engine, reply = wasmtime.Engine(), None
    while True:
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        seconds, (action, *arguments) = pickle.load(sys.stdin.buffer)
        # The parent keeps the time. This ends a program whose parent was killed.
        faulthandler.dump_traceback_later(seconds + 1, exit=True)
        try:
            reply = True, (build if action == "build" else run)(engine, *arguments)
        except Exception as error:
            reply = False, str(error).strip().rpartition("\n")[2].strip()


if __name__ == "__main__":
    main()
