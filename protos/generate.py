"""Write the Python code for the protos into libs/headend/v1. With --check, fail if what is committed is stale."""

import filecmp
import importlib.resources
import shutil
import sys
import tempfile
from pathlib import Path

from grpc_tools import protoc

PROTOS = Path(__file__).resolve().parent
COMMITTED = PROTOS.parent / "libs/headend/v1"


def generate(out: Path) -> Path:
    plugins = Path(sys.executable).parent
    common = ["protoc", f"-I{PROTOS}", f"-I{importlib.resources.files('grpc_tools') / '_proto'}"]
    messages = [f"--plugin={plugins / 'protoc-gen-mypy'}", f"--python_out={out}", f"--mypy_out=quiet:{out}"]
    services = [
        f"--plugin={plugins / 'protoc-gen-mypy_grpc'}",
        f"--grpc_python_out={out}",
        f"--mypy_grpc_out=quiet:{out}",
    ]
    for file in sorted(PROTOS.rglob("*.proto")):
        wanted = messages + services if "\nservice " in file.read_text() else messages
        if protoc.main([*common, *wanted, str(file)]):
            sys.exit(f"protoc failed on {file.name}")
    return out / "headend/v1"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        fresh = generate(Path(folder))
        names = {file.name for where in (fresh, COMMITTED) for file in where.glob("*_pb2*")}
        _, changed, one_sided = filecmp.cmpfiles(fresh, COMMITTED, sorted(names), shallow=False)
        if "--check" in sys.argv and (changed or one_sided):
            sys.exit(f"generated code is stale, run `make protos`: {', '.join(changed + one_sided)}")
        for name in changed + one_sided:
            if (fresh / name).exists():
                shutil.copy(fresh / name, COMMITTED)
            else:
                (COMMITTED / name).unlink()


if __name__ == "__main__":
    main()
