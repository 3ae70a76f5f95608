import gc

import pytest

import uqhole


@pytest.mark.parametrize("is_enabled", [True, False])
def test_looking_up_a_name_leaves_the_collector_as_it_was(is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        assert not hasattr(uqhole, "no_such_name") and gc.isenabled() == is_enabled
    finally:
        gc.enable()
