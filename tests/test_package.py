import ast
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def test_import_loads_neither_torch_nor_matplotlib():
    code = "import sys, helpers; print({'torch', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.skipif(sys.version_info < (3, 15), reason="imports are lazy from Python 3.15")
def test_fast_pinn_loads_only_the_libraries_that_it_uses():
    code = """
import sys, helpers
helpers.inference.Parameter
helpers.heat.fast_pinn.train_fast_pinn
print({"bs4", "joblib", "scipy.optimize", "helpers.plumes"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


WITHOUT_TORCH = """
import importlib, pkgutil, helpers

for module in pkgutil.walk_packages(helpers.__path__, "helpers."):
    try:
        importlib.import_module(module.name)
    except ModuleNotFoundError as error:
        assert 'pip install ".[torch]"' in str(error), module.name
        print(module.name)
fit = helpers.estimate_diffusivity(helpers.heat.rod_readings(), method="pinn", ends={0: 0, 1: 0})
assert abs(fit.estimate - 0.1) < 0.005
"""


def test_only_the_published_recipe_needs_torch(tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    hidden = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [tmp_path, ROOT]))}
    refused = subprocess.check_output([sys.executable, "-c", WITHOUT_TORCH], env=hidden, text=True)
    assert refused.split() == [f"helpers.heat.{n}" for n in ("adam_pinn", "optional", "published")]


def find_imports(source, package):
    """Return the dotted names in `helpers` that a module of `package` imports, in any spelling."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return [name for name in names if name.startswith("helpers.")]


def read_imports(path):
    return find_imports(path.read_text("utf-8"), ".".join(path.parent.relative_to(ROOT).parts))


@pytest.mark.parametrize(
    "source",
    [
        "import numpy, helpers.plots.style as style",
        "from helpers.plots import use_style",
        "from helpers import plots",
        "from .. import plots",
        "def draw():\n    from ..plots.style import use_style",
    ],
)
def test_each_spelling_of_an_import_is_detected(source):
    assert [name.split(".")[1] for name in find_imports(source, "helpers.heat")] == ["plots"]


@pytest.mark.parametrize(
    ("subpackage", "dependencies"),
    [
        ("inference", []),
        ("data", ["inference"]),
        ("heat", ["inference", "data"]),
        ("plumes", ["inference", "data"]),
        ("plumes/physics", ["inference", "data"]),
        ("plumes/fitting", ["inference", "data", "plumes.physics"]),
        ("plumes/nmfk", ["inference", "data", "plumes.physics", "plumes.fitting"]),
        ("plumes/field", ["inference", "data", "plumes.physics", "plumes.fitting"]),
    ],
)
def test_subpackage_imports_only_from_lower_layers(subpackage, dependencies):
    allowed = [subpackage.replace("/", "."), "arrays", *dependencies]
    prefixes = tuple(f"helpers.{name}." for name in allowed)
    for path in (ROOT / "helpers" / subpackage).rglob("*.py"):
        assert [name for name in read_imports(path) if not name.startswith(prefixes)] == [], path


def test_core_does_not_import_the_field_tools_or_the_reader():
    def is_core(dotted_name):
        # The defining module counts, so an import through a re-export is detected too.
        module = getattr(pkgutil.resolve_name(dotted_name), "__module__", dotted_name)
        return not re.search(r"\.(field|reader)\b", f"{dotted_name} {module}")

    paths = [
        path
        for path in (ROOT / "helpers").rglob("*.py")
        if not {"field", "reader", "__init__.py"} & set(path.relative_to(ROOT).parts)
    ]
    assert len(paths) > 30 and not is_core("helpers.find_sources")
    for path in paths:
        assert [name for name in read_imports(path) if not is_core(name)] == [], path


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A directory that holds the unpacked wheel of the package, without its dependencies."""
    source, wheels, directory = (
        tmp_path_factory.mktemp(name) for name in ("src", "wheels", "site")
    )
    shutil.copytree(ROOT / "helpers", source / "helpers")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", wheels, source]
    subprocess.run(build, check=True)
    shutil.unpack_archive(next(wheels.glob("*.whl")), directory, "zip")
    return directory


def test_the_wheel_holds_every_file_of_the_package(installed):
    def list_files(root):
        paths = (root / "helpers").rglob("[!.]*")
        return {path.relative_to(root) for path in paths if "__pycache__" not in path.parts}

    assert list_files(installed) == list_files(ROOT)


def test_readme_example_gives_its_answers_from_the_wheel(installed, tmp_path):
    # Numba uses a cached kernel only if the hash of its source matches that of the wheel's file.
    for path in ROOT.glob("helpers/**/__pycache__/*.nb[ic]"):
        destination = installed / path.relative_to(ROOT)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, destination)
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    output = subprocess.check_output(
        [sys.executable, "-W", "error", "-c", example[1] + "print(helpers.__file__)"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(installed)},
        text=True,
    )
    assert str(installed) in output and re.search(r"support\s3\s", output)
    assert 0.6 < float(re.search(r"diffusivity is ([\d.]+)", output)[1]) < 0.75


def test_the_package_map_names_files_that_exist():
    page = (ROOT / "book/reference/package-map.md").read_text("utf-8")
    paths = [path.as_posix() for path in (ROOT / "helpers").rglob("*.py")]
    names = re.findall(r"`([\w/]+(?:\.py|/))`", page)
    assert len(names) > 30
    assert [name for name in names if not any(f"/{name}" in path for path in paths)] == []
