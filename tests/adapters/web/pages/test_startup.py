"""Tests that starting the pages does not disturb the threads of a running daemon."""

import sys

import pytest
from support.filesystem import run_program

# NiceGUI's state is global, so the pages start in a process of their own.
START_PAGES_SCRIPT = """
import asyncio, sys
import nicegui
from ebbtide.adapters.web.pages.app import create_pages_app

async def start_pages():
    app = create_pages_app(daemon=None)
    async with app.router.lifespan_context(app):
        print("started" if nicegui.app.is_started else "not started")

sys.addaudithook(lambda event, _: event == "gc.get_objects" and print(event))
asyncio.run(start_pages())
"""


def test_startup_takes_no_references_to_objects_of_other_threads(tmp_path):
    pytest.importorskip("nicegui")

    output = run_program(sys.executable, "-c", START_PAGES_SCRIPT, cwd=tmp_path)

    assert output.split() == ["started"]
