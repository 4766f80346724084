import ast
import subprocess
import sys
from pathlib import Path

import cbcdmon

LAYERS = ["media", "fingerprint", "library", "matching", "engine", "evaluation", "daemon", "cli"]
ROOT = Path(cbcdmon.__file__).parent


def test_imports_run_downward_only():
    upward = [
        (path.name, node.module)
        for level, layer in enumerate(LAYERS)
        for path in (ROOT / layer).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("cbcdmon.")
        if node.module.split(".")[1] in LAYERS[level + 1 :]
    ]
    assert upward == []


def test_help_loads_no_heavy_package():
    code = "import sys, cbcdmon.cli.main as m; m.build_parser(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "av", "cv2", "pydantic", "rich"} & set(loaded)
