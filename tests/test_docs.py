"""Tests that the manual's links resolve and that its examples work."""

import os
import re
import runpy
import shlex
import subprocess
import sys

from support.filesystem import EBBTIDE_COMMAND, PROJECT_ROOT, write_state_file

from ebbtide.engine.yaml_file import YamlModel

PAGE_PATHS = [*sorted(PROJECT_ROOT.glob("*.md")), *sorted((PROJECT_ROOT / "docs").rglob("*.md"))]
LOCAL_LINK_PATTERN = re.compile(r"\]\((?!https:)(?P<path>[^)#]*)#?(?P<fragment>[^)]*)\)")
PROMPT_ANSWER_PATTERN = re.compile(r"(?<=\[e\]ach:) (\w+)$", re.MULTILINE)
# Output that is elided, or that depends on whether the scratch directory is on another device.
UNCHECKED_OUTPUT_PATTERN = re.compile(r"^ *\.\.\.$|\bdisk\b")
MAX_EXAMPLE_PACKAGE_LINES = 40


def list_heading_fragments(page_path):
    """Return the URL fragment of each heading in a Markdown page."""
    headings = re.findall(r"^#+ (.*)", page_path.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def list_code_blocks(language):
    block_pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [block for page_path in PAGE_PATHS for block in block_pattern.findall(page_path.read_text())]


def install_package(contents_by_name, package_directory, site_directory):
    """Write a package's files to `package_directory`, and install the package into `site_directory`."""
    package_directory.mkdir()
    for name, content in contents_by_name.items():
        (package_directory / name).write_text(content)
    pip_options = ["--no-deps", "--no-build-isolation", "--target", site_directory]
    command = [sys.executable, "-m", "pip", "install", *pip_options, package_directory]
    subprocess.run(command, check=True, capture_output=True)


def list_transcript_commands(page_text):
    """Return each command in the `console` blocks of `page_text`, with its documented output."""
    transcript = "".join(re.findall(r"^```console\n(.*?)^```", page_text, re.DOTALL | re.MULTILINE))
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", transcript, re.MULTILINE)


def normalize_whitespace(text):
    return " ".join(text.split())


def test_getting_started_guide_replays(cli, home_directory, set_prompt_answers, tmp_path):
    page_text = (PROJECT_ROOT / "docs/getting-started.md").read_text()
    page_text = page_text.replace("/mnt/usb", str(tmp_path)).replace("/home/ann", str(home_directory))
    file_names_by_command = {}
    for command, expected_output in list_transcript_commands(page_text):
        program, *arguments = map(os.path.expanduser, shlex.split(command))
        if program == "ebbtide":
            set_prompt_answers(*PROMPT_ANSWER_PATTERN.findall(expected_output))
            result = cli(*arguments)
        else:
            result = subprocess.run(["bash", "-c", command], check=True, capture_output=True, text=True)
        actual_output = normalize_whitespace(f"{result.stdout} {result.stderr}")
        for line in PROMPT_ANSWER_PATTERN.sub("", expected_output).splitlines():
            if not UNCHECKED_OUTPUT_PATTERN.search(line):
                assert normalize_whitespace(line) in actual_output, command
        file_paths = (home_directory / "Practice").rglob("*.*")
        file_names_by_command[command] = {path.name for path in file_paths}

    original_names = file_names_by_command["ebbtide plan ~/Practice"]
    assert original_names - file_names_by_command["ebbtide apply"] == {"notes.txt", "film.mkv.crdownload"}
    assert file_names_by_command["ebbtide undo"] == original_names


def test_generated_pages_are_current():
    generator = runpy.run_path(PROJECT_ROOT / "docs/generate_reference.py")
    stale_names = [path.name for path, text in generator["render_pages"]().items() if path.read_text() != text]
    assert not stale_names, "run `make docs`, or `python docs/generate_reference.py`"


def test_every_setting_has_description():
    generator = runpy.run_path(PROJECT_ROOT / "docs/generate_reference.py")
    documented_models = {model for _, _, model in generator["SETTING_SECTIONS"]}
    assert documented_models == {model for model in YamlModel.__subclasses__() if "config_schema" in model.__module__}
    for model in documented_models:
        assert [name for name, field in model.model_fields.items() if not field.description] == []


def test_local_links_resolve():
    for page_path in PAGE_PATHS:
        for relative_path, fragment in LOCAL_LINK_PATTERN.findall(page_path.read_text()):
            target_path = page_path.parent / relative_path if relative_path else page_path
            assert target_path.exists(), (page_path.name, relative_path)
            if fragment:
                assert fragment in list_heading_fragments(target_path), page_path.name


def test_python_examples_print_documented_output(capfd):
    examples = list_code_blocks("python")
    assert examples
    for example in examples:
        expected_lines = re.findall(r"^# (.*)", example, re.MULTILINE)
        exec(example, {})
        assert capfd.readouterr().out.splitlines() == expected_lines


def test_yaml_examples_load(cli, home_directory, write_file):
    (home_directory / "Documents").mkdir()
    (home_directory / "Maildir/cur").mkdir(parents=True)
    for example in list_code_blocks("yaml"):
        first_line = example.partition("\n")[0]
        if state_file_match := re.fullmatch(r"# \$EBBTIDE_HOME/(\S+)", first_line):
            write_state_file(state_file_match[1], example)
        elif first_line.endswith("context.yaml"):
            for directory in re.findall(r"~/([\w/]+Beacon)", example):
                (home_directory / directory).mkdir(parents=True)
            cli("sources", "add", "context", write_file("context.yaml", example))
        else:
            example_path = write_file("example.yaml", example)
            option = "--scenario" if "strategies:" in example else "--rules"
            cli("plan", option, example_path)
            cli("rules", "test", example_path)
    assert (home_directory / "state/ebbtide.yaml").exists()
    cli("plan")


def test_safety_page_cites_existing_tests():
    cited_names = set(re.findall(r"`(test_\w+)`", (PROJECT_ROOT / "docs/safety.md").read_text()))
    defined_names = {
        name
        for path in PROJECT_ROOT.glob("tests/**/*.py")
        for name in re.findall(r"^def (test_\w+)", path.read_text(), re.MULTILINE)
    }
    assert len(cited_names) > 10
    assert cited_names - defined_names == set()


def test_example_source_plugin_works_when_installed(tmp_path, document_tree):
    manual_text = (PROJECT_ROOT / "docs/guides/plugins.md").read_text()
    contents_by_name = dict(re.findall(r'```\w+ title="(\S+)"\n(.*?)```', manual_text, re.DOTALL))
    assert sum(content.count("\n") for content in contents_by_name.values()) < MAX_EXAMPLE_PACKAGE_LINES
    site_directory = tmp_path / "site"
    install_package(contents_by_name, tmp_path / "package", site_directory)

    def run_with_plugin(*arguments):
        command = [*EBBTIDE_COMMAND, *arguments]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site_directory), *sys.path])}
        return subprocess.run(command, env=environment, check=True, capture_output=True, text=True)

    offer_path = document_tree.create_file("offer.pdf", age_days=3000)
    tickets_path = tmp_path / "tickets.csv"
    tickets_path.write_text(
        f"number,title,status,updated,file\n7,Renew,open,2026-12-01,{offer_path}\n8,Bad,open,soon,\n"
    )
    run_with_plugin("sources", "add", "tickets", tickets_path)
    assert "line 3" in run_with_plugin("plan", document_tree.root, "--scenario", "professional").stderr
    assert "part of task Renew" in run_with_plugin("explain", offer_path).stdout

    # The plug-in is not installed in this process, which must not prevent removing its source.
    document_tree.cli("sources", "remove", tickets_path)
    assert "Renew" not in document_tree.explain_file("offer.pdf")
