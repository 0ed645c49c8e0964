"""The manual's snippets and the examples' quick forms: ``pytest tests/manual``."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import quimb_att as att

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
# A text block straight after a snippet is what that snippet prints.
SNIPPET = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(?:\n```text\n(?P<output>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)
ANY_PYTHON_FENCE = re.compile(r"(?:```|~~~) *(?:\{code[\w-]*\} *)?py")
EXAMPLES = sorted(path.stem for path in (ROOT / "examples").glob("*.py"))
RESULTS = {
    "bayesian_networks": r"(\w+, seed 0: recovered = True\n){3}",
    "digits": r"adaptive, from clusters: test NLL \[\d",
    "gtn_mnist": r"conv-snakes .*'accuracy': (0\.9|1\.0)",
    "gtn_sound": r"Four strings, bond 8, share=sites: .* test (9\d|100)\.",
    "gtn_two_features": r"learned features: test accuracy (9\d|100)\.",
    "outliers": r"surprise\n22 +petal length \(cm\) +5\.8 +1\.\d",
    "prediction": r"Whole rows: RMSE (5\d|6[0-3])\..*, (8[5-9]|9[0-6])% covered",
    "synthesis": r"100.0% obey: worst texture >= mean texture",
    "phylogeny": r"Born tree: Robinson-Foulds distance [024],",
    "quickstart": r"after training: +(14\.\d+) \(the true model's: 14\.",
    "random_patterns": r"adaptive tree, seed 0: NLL 2\.3",
    "singlets": r"Spins \[\d+, \d+\]: -0\.75",
    "tomography": r"Fidelity of a tree: 0\.9[89]",
    "stocks": r"Nearest leaf in the same sector: (9\d|100)\.",
    "table": r"Test NLL: [\d.]+ before training, [\d.]+ after",
}


def read(path):
    return path.read_text(encoding="utf-8")


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
    if ANY_PYTHON_FENCE.search(read(page))
]


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_prints_what_it_shows(page, capsys):
    text, namespace = read(page), {"__name__": "__main__"}
    snippets = list(SNIPPET.finditer(text))
    assert len(snippets) == len(ANY_PYTHON_FENCE.findall(text)), "use ```python"
    for snippet in snippets:
        # Blank lines make a traceback point at the page's own line.
        padding = "\n" * text.count("\n", 0, snippet.start("code"))
        exec(compile(padding + snippet["code"], page, "exec"), namespace)
        printed = capsys.readouterr().out
        if snippet["output"]:
            assert printed == snippet["output"]


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_quick_form_of_an_example(name, monkeypatch, capsys):
    script = str(ROOT / "examples" / f"{name}.py")
    monkeypatch.setattr(sys, "argv", [script])
    runpy.run_path(script, run_name="__main__")
    assert re.search(RESULTS[name], capsys.readouterr().out)
    assert plt.imread(f"{name}.png").std() > 0


def test_the_gallery_holds_every_example():
    included = re.findall(r"literalinclude\} \S+/(\w+)\.py", read(DOCS / "examples.md"))
    assert sorted(included) == EXAMPLES


def test_the_reference_holds_every_public_name():
    tables = re.findall(r"currentmodule:: (\S+)(.*?)```", read(DOCS / "api.md"), re.S)
    listed = {f"{module}.{name}" for module, table in tables for name in table.split()}
    lazy = {att: att._ESTIMATORS, att.gtn: att.gtn._LAZY, att.datasets: ()}
    public = {
        f"{module.__name__}.{name}"
        for module, names in lazy.items()
        for name in [*module.__all__, *names]
    }
    assert public - listed == {
        f"quimb_att.{m}" for m in ("datasets", "search", "synthesis")
    }


def test_each_example_of_an_extension_is_short_and_stands_alone():
    snippets = [
        match["code"] for match in SNIPPET.finditer(read(DOCS / "extending.md"))
    ]
    assert len(snippets) >= 3
    for code in snippets:
        assert code.count("\n") <= 20
        exec(code, {})
