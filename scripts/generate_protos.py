"""Compile each folder of .proto files to the `descriptors.binpb` that is loaded at run time.

Needs grpcio-tools (the `protos` dependency group). With --check it writes nothing, and fails
if a committed descriptor set is out of date.
"""

import argparse
import sys
import tempfile
from importlib import resources
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ("kernels/flowkernels/protos", "suite/kernelgate/results/protos")


def compile_folder(folder: Path) -> bytes:
    """The folder's files and all that they import, each after its dependencies."""
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "descriptors.binpb")
        status = protoc.main(
            [
                "protoc",
                f"--proto_path={folder}",
                f"--proto_path={resources.files('grpc_tools') / '_proto'}",
                "--include_imports",
                f"--descriptor_set_out={output}",
                *sorted(str(path) for path in folder.glob("*.proto")),
            ]
        )
        if status != 0:
            sys.exit(f"protoc could not compile {folder.relative_to(ROOT)}")
        return output.read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="compare instead of writing")
    check = parser.parse_args().check
    for name in FOLDERS:
        compiled = compile_folder(ROOT / name)
        target = ROOT / name / "descriptors.binpb"
        if target.exists() and target.read_bytes() == compiled:
            print(f"{name}/{target.name} is up to date")
        elif check:
            sys.exit(f"{name}/{target.name} is out of date: run scripts/generate_protos.py")
        else:
            target.write_bytes(compiled)
            print(f"wrote {name}/{target.name}")


if __name__ == "__main__":
    main()
