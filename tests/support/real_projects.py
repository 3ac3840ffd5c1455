"""Defines small projects that real tools build. Each build function returns what the built program prints."""

import json
import sys

from support.filesystem import run_program


def build_node_project(project):
    run_program("npm", "install", "--offline", "--install-links", "--no-audit", "--no-fund", cwd=project)
    return run_program("node", "main.js", cwd=project)


def build_python_project(project):
    run_program(sys.executable, "-m", "venv", "--without-pip", ".venv", cwd=project)
    return run_program(project / ".venv/bin/python", "main.py", cwd=project)


def build_cmake_project(project):
    run_program("cmake", "-B", "build", cwd=project)
    run_program("cmake", "--build", "build", cwd=project)
    return run_program(project / "build/main")


# The build function and the source files of each project, by the name of its output directory.
REAL_PROJECTS = {
    "node_modules": (
        build_node_project,
        {
            "package.json": json.dumps({"dependencies": {"greeting": "file:library"}}),
            "main.js": "console.log(require('greeting'))",
            "library/package.json": json.dumps({"name": "greeting", "version": "1.0.0"}),
            "library/index.js": "module.exports = 'hello'",
        },
    ),
    ".venv": (build_python_project, {"requirements.txt": "# none", "main.py": "print('hello')"}),
    "build": (
        build_cmake_project,
        {
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.10)\nproject(main C)\nadd_executable(main main.c)",
            "main.c": '#include <stdio.h>\nint main(void) { puts("hello"); }',
        },
    ),
}
