"""The precompiler's stamp, on a package of one file and with stubs for its tasks."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from numba import NumbaPerformanceWarning

from scripts import precompile


@pytest.fixture
def task_calls(tmp_path, monkeypatch):
    calls = []
    (tmp_path / "kernel.py").write_text("x = 1")
    monkeypatch.setattr(precompile, "PACKAGE", tmp_path)
    monkeypatch.setattr(precompile, "STAMP", tmp_path / "__pycache__/precompiled.nbi")
    monkeypatch.setattr(precompile, "run_task", calls.append)
    monkeypatch.setattr(precompile, "ProcessPoolExecutor", ThreadPoolExecutor)
    return calls


def test_tasks_run_again_only_after_an_input_changes(task_calls, tmp_path, monkeypatch):
    for change_input in (
        lambda: None,
        lambda: (tmp_path / "kernel.py").write_text("x = 2"),
        lambda: monkeypatch.setattr(precompile, "version", lambda _: "another version"),
        precompile.STAMP.unlink,
    ):
        change_input()
        precompile.main()
        assert task_calls
        task_calls.clear()
        precompile.main()
        assert not task_calls


@pytest.mark.filterwarnings("default")
def test_warning_from_numba_fails_the_task():
    with pytest.raises(NumbaPerformanceWarning):
        precompile.run_task(lambda: warnings.warn(NumbaPerformanceWarning("slow"), stacklevel=1))
