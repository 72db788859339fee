import sysconfig

import pytest

from flowkernels._native import layouts


@pytest.mark.parametrize(
    "moved",
    [{"DATA": 4, "SIZE": 3}, {"MEM_INFO_WORDS": 5}, {"FREE_FUNCTION": 1}, {"FREE_CONTEXT": 4}],
)
def test_a_numba_whose_structs_differ_from_ours_is_refused(monkeypatch, moved):
    layouts.check()
    for name, word in moved.items():
        monkeypatch.setattr(layouts, name, word)

    with pytest.raises(ImportError, match="does not support numba"):
        layouts.check()


def test_a_numba_without_the_functions_that_show_its_structs_is_refused(monkeypatch):
    monkeypatch.delitem(layouts._nrt_python.c_helpers, "MemInfo_data")

    with pytest.raises(ImportError, match="does not support numba"):
        layouts.check()


def test_a_free_threaded_python_is_refused(monkeypatch):
    monkeypatch.setitem(sysconfig.get_config_vars(), "Py_GIL_DISABLED", 1)

    with pytest.raises(ImportError, match="free-threaded"):
        layouts.check()
