"""One browser for each test module of the views."""

import pytest
from support.browser import launch_chromium


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser
