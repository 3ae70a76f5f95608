import pytest

from tests.studies.bo.studies import SURROGATES


@pytest.fixture(params=list(SURROGATES))
def surrogate(request):
    return SURROGATES[request.param]
